-- Readers or permit holders form a group. The lock key holds "latchkey:<kind> <id>". The holders set
-- scores each holder's value with its expiry in milliseconds, and has the lock key's value too, with
-- minus the group's fence: a set without it is stale. Needs queue.lua and the local `holders`.
--#include parts/clock_shift.lua

-- Freeing a large set takes long, so the server does that on another thread if we may ask for it.
local function delete_holders()
  local size = tonumber(redis.pcall('ZCARD', holders)) or 0
  if size <= 1000 or redis.pcall('UNLINK', holders) ~= 1 then redis.call('DEL', holders) end
end

local function permits_of(kind)
  return tonumber(string.match(kind, '^permits:(%d+)$'))
end

-- The group that `held` names: its value, its kind, and its count if it is of permits. Nil if it is
-- none of ours. It removes expired holders, but only some 500 at a time.
local function open_group(held)
  local kind = type(held) == 'string' and string.match(held, '^latchkey:(%S+) ')
  if not kind or not redis.call('ZSCORE', holders, held) then return nil end
  local shift = clock_shift(now)
  if shift > 0 then
    local leases = redis.call('ZRANGEBYSCORE', holders, '(0', '+inf', 'WITHSCORES')
    for index = 1, #leases, 2 do
      redis.call('ZADD', holders, digits(leases[index + 1] + shift), leases[index])
    end
  end
  local last = redis.call('ZRANGEBYSCORE', holders, '(0', digits(now), 'WITHSCORES', 'LIMIT', '500', '1')[2]
  redis.call('ZREMRANGEBYSCORE', holders, '(0', last or digits(now))
  return {value = held, kind = kind, permits = permits_of(kind)}
end

local function size()
  return redis.call('ZCARD', holders) - 1
end

local function holds(value)
  return (tonumber(redis.call('ZSCORE', holders, value)) or 0) > now
end

-- When the longest lease ends; nil if all have.
local function last_expiry()
  local last = tonumber(redis.call('ZRANGE', holders, '-1', '-1', 'WITHSCORES')[2])
  if last > now then return last end
end

local function hold_for(value, ms)
  redis.call('ZADD', holders, 'GT', digits(now + ms), value)
end

-- Whether a caller of this kind may hold beside the holders. For a permit, its own count decides.
local function fits(group, kind)
  local permits = group.permits and permits_of(kind)
  if permits then return size() < permits end
  return kind == group.kind
end

-- A group of permits shows the count of whoever entered last, so that is never below its size.
local function set_kind(group, kind)
  if kind == group.kind then return end
  local value = 'latchkey:' .. kind .. string.match(group.value, ' .*')
  redis.call('ZADD', holders, '0', value)
  redis.call('SET', key, value, 'KEEPTTL')
  redis.call('ZREM', holders, group.value)
  group.value, group.kind, group.permits = value, kind, permits_of(kind)
end

-- Lets in waiters from the front of the queue, up to the first that doesn't fit. True if `me` is next,
-- and its kind `asking` fits. Such a caller doesn't stay behind a waiter that is dead.
-- While 200 offers are open it makes no more, or they would lapse before they could all be claimed.
local function admit(group, me, asking)
  local room_for_offers
  for entry in function() return ahead_of(me) end do
    local kind = parse(entry)
    if not kind or fits(group, kind) then
      room_for_offers = room_for_offers or
        not redis.call('ZRANGEBYSCORE', queue, '-inf', '(' .. digits(-now), 'LIMIT', '199', '1')[1]
      if not room_for_offers then return false end
      local value, claim = offer(entry)
      if value then
        hold_for(value, claim)
        set_kind(group, kind)
      end
    elseif not (asking and fits(group, asking)) or still_waits(entry) then
      return false
    end
  end
  return asking and not undecided and fits(group, asking)
end

-- Both keys last exactly as long as the longest lease. False if there is none, and they are gone.
local function seal(group)
  local last = last_expiry()
  if not last then
    delete_holders()
    redis.call('DEL', key)
    return false
  end
  redis.call('SET', key, group.value, 'PXAT', digits(last))
  redis.call('PEXPIREAT', holders, digits(last))
  return true
end
