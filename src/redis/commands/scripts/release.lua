-- Compare-and-delete. If anyone queues, the first live waiter gets the key in the same step.
-- KEYS: lock, [queue, [fence counter]]
-- ARGV: value, [queue entry to remove or "", [the caller's client]]
-- Returns 1 if the lock held this value, or 0. It also frees a lock that holds this value's placeholder.
local key, queue = KEYS[1], KEYS[2]

local left_queue = ARGV[2] and ARGV[2] ~= '' and redis.call('ZREM', queue, ARGV[2]) == 1
local released, other = 1, nil
if redis.pcall('GET', key) ~= ARGV[1] then
--#include parts/read.lua
--#include parts/placeholder.lua
  local held = read(key)
  if held ~= placeholder(ARGV[1]) then
    if not (held and left_queue) then return 0 end
    other = held
  end
  released = 0
end
if not other then redis.call('DEL', key) end
if not queue or redis.pcall('EXISTS', queue) ~= 1 then return released end

-- The lock is released whatever happens to the rest; waiters also have timers.
pcall(function()
--#include parts/clock.lua
--#include parts/queue.lua
  caller = ARGV[3]
  if other then return wake_next(other) end
  drop_lapsed()
  local kind, client, _, value = parse(hand_over(nil) or '')
  if kind ~= 'exclusive' or client == caller or string.find(client, '^poll:') then return end
  -- Only now is the key sure to be that waiter's, so a second message lets it hold without asking.
--#include parts/fence.lua
  publish(client, string.match(value, '^%S*') .. ' ' .. digits(mint(KEYS[3])))
end)
return released
