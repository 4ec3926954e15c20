-- Compare-and-delete. If anyone queues, the first live waiter gets the key in the same step.
-- KEYS: lock, [queue]
-- ARGV: value, [queue entry to remove or "", [the caller's client]]
-- Returns 1 if the lock held this value, or 0. It also frees a lock that holds this value's placeholder.
local key, queue = KEYS[1], KEYS[2]

if ARGV[2] and ARGV[2] ~= '' then redis.call('ZREM', queue, ARGV[2]) end
local released = 1
if redis.pcall('GET', key) ~= ARGV[1] then
--#include parts/read.lua
--#include parts/placeholder.lua
  if read(key) ~= placeholder(ARGV[1]) then return 0 end
  released = 0
end
redis.call('DEL', key)
if not queue or redis.pcall('EXISTS', queue) ~= 1 then return released end

-- The lock is released whatever happens to the rest; waiters also have timers.
pcall(function()
--#include parts/clock.lua
--#include parts/queue.lua
  caller = ARGV[3]
  drop_lapsed()
  hand_over(nil)
end)
return released
