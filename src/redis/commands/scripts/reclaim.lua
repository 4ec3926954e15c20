-- Gives a lock of any kind back to its holder, during the server's restart grace.
-- KEYS: lock, holders, barrier
-- ARGV: value, ttl ms, the request's number, [kind, fence, the digest that an earlier call returned
--       or "", "barrier" or ""]. An exclusive lock's first try leaves those out, since a restart brings
--       very many at once.
-- Returns 1 if it was a holder already, 2 if it is one again, or 0 if it can't be. If all who are in
-- the way have the grace mark, it returns their digest. The caller decides whether they are stale, and
-- calls again with it. So a copy that arrives late replaces nobody who has been granted the lock since.
--
-- Returns 3 if it did not try: a higher number has set the barrier, or this request is only to set it.
local key, holders, queue = KEYS[1], KEYS[2], nil
local value, ttl, number, kind, fence, digest = ARGV[1], ARGV[2], ARGV[3], ARGV[4] or 'exclusive', ARGV[5], ARGV[6]
if (tonumber(redis.call('GET', KEYS[3])) or 0) > tonumber(number) then return 3 end
local barrier = ARGV[7] == 'barrier'
if barrier then
  redis.call('SET', KEYS[3], number, 'PX', '3600000')
elseif kind == 'exclusive' and redis.call('SET', key, value, 'NX', 'PX', ttl) then
  return 2
end
--#include parts/read.lua
--#include parts/extend.lua

local held = read(key)
if held == value then
  extend(key, ttl)
  return 1
end
if held == true then return 0 end
if barrier and kind == 'exclusive' then return 3 end

local function has_grace_mark(holder)
  return string.find(holder, '^%x+%-%x+%-%x+%-b10c%-')
end

-- What follows needs TIME, which a plain lock must do without.
if kind == 'exclusive' and not string.find(held, '^latchkey:') then
  if not has_grace_mark(held) then return 0 end
  if digest ~= redis.sha1hex(held) then return redis.sha1hex(held) end
  redis.call('SET', key, value, 'PX', ttl)
  return 2
end
--#include parts/clock.lua
--#include parts/queue.lua
--#include parts/group.lua
--#include parts/group_value.lua
--#include parts/placeholder.lua

local group = open_group(held)
if group and holds(placeholder(value)) then return 0 end
-- Permit holders come back in any order, so the highest count among them decides.
local permits = group and group.permits and permits_of(kind)
if permits and permits < group.permits then kind = group.kind end
local joins = group and (permits or group.kind == kind)
local was_holder = joins and holds(value)
if barrier and not was_holder then return 3 end
if held and not (was_holder or joins and fits(group, kind)) then
  local others = group and redis.call('ZRANGEBYSCORE', holders, '(0', '+inf', 'LIMIT', '0', '1000') or {held}
  for _, other in ipairs(others) do
    if not has_grace_mark(other) then return 0 end
  end
  -- A full group of the same kind just takes one more, since some of its holders may be rightful ones.
  local present = redis.sha1hex(joins and held or held .. table.concat(others) .. (group and size() or ''))
  if digest ~= present then return present end
end

if not joins and (group or kind ~= 'exclusive') then delete_holders() end
if kind == 'exclusive' then
  redis.call('SET', key, value, 'PX', ttl)
  return 2
end
if joins and not was_holder then set_kind(group, kind) end
held = joins and group.value or group_value(kind, value, now_us)
redis.call('ZADD', holders, 'LT', digits(0 - tonumber(fence)), held)
hold_for(value, ttl)
seal({value = held})
return was_holder and 1 or 2
