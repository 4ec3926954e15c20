-- Makes an exclusive lock's holder the first reader of a group, for the time that it has left, and
-- lets in the readers at the front of the queue.
-- KEYS: lock, holders, queue, [fence counter]
-- ARGV: value, ttl ms for a key that has none
-- Returns {1, the group's fence}, also if it is a reader already; or {0, -1} if it is no holder.
local key, holders, queue, counter = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local value = ARGV[1]
--#include parts/read.lua
--#include parts/clock.lua
--#include parts/fence.lua
--#include parts/queue.lua
--#include parts/group.lua
--#include parts/group_value.lua

local held = read(key)
local group = open_group(held)
if held == value then
  local left = redis.call('PTTL', key)
  local id = group_value('shared', value, now_us)
  redis.call('DEL', holders)
  redis.call('ZADD', holders, digits(0 - mint(counter)), id)
  group = open_group(id)
  hold_for(value, left >= 0 and left or ARGV[2])
elseif not group or not redis.call('ZSCORE', holders, value) then
  return {0, -1}
end
local fence = -redis.call('ZSCORE', holders, group.value)
seal(group) -- It writes on a retry too, so that WAIT has a write to cover.

-- It is a reader whatever happens to the waiters, which also have timers.
pcall(function()
  drop_lapsed()
  admit(group, nil)
end)
seal(group)
return {1, fence}
