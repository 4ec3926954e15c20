-- Gives up a read lock or a permit, and lets in whoever may enter now.
-- KEYS: lock, holders, [queue]
-- ARGV: value, [queue entry to remove or "", [the caller's client]]
-- Returns 1 if this value was a holder, or 0. It also removes this value's placeholder.
local key, holders, queue, value = KEYS[1], KEYS[2], KEYS[3], ARGV[1]

-- It is the last holder, and nobody waits. Its lease is running, since the key expires with that.
-- This case comes first because defining the functions below takes time.
if not queue or redis.pcall('EXISTS', queue) == 0 then
  local members = redis.pcall('ZRANGE', holders, '0', '2')
  if #members == 2 and members[2] == value and redis.pcall('GET', key) == members[1] then
    redis.call('DEL', key, holders)
    return 1
  end
end

--#include parts/read.lua
--#include parts/clock.lua
--#include parts/queue.lua
--#include parts/group.lua
--#include parts/placeholder.lua

caller = ARGV[3]
if ARGV[2] and ARGV[2] ~= '' then redis.call('ZREM', queue, ARGV[2]) end
local held = read(key)
local group = open_group(held)
local released = 0
if group then
  released = holds(value) and redis.call('ZREM', holders, value) or 0
  if released == 0 then redis.call('ZREM', holders, placeholder(value)) end
elseif held == value then -- It was offered and never claimed, or its downgrade has not run.
  released = redis.call('DEL', key)
elseif held == placeholder(value) then
  redis.call('DEL', key)
else
  return 0
end

-- It is released whatever happens to the waiters: on a slot that is being moved, a script may not
-- touch a key that it has just emptied.
pcall(function()
  if queue then drop_lapsed() end
  if group and last_expiry() then admit(group, nil) end
end)
if not (group and seal(group)) then pcall(hand_over, nil) end
return released
