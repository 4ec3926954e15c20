-- Releases several exclusive locks that nobody waits for.
-- KEYS: a lock and its queue, for each
-- ARGV: a value, for each
-- Returns 1 if it released all. Otherwise 1 or 0 for each; one with 0 is unchanged, and needs release.lua.
local count, locks, queues = #ARGV, {}, {}
for index = 1, count do
  locks[index], queues[index] = KEYS[2 * index - 1], KEYS[2 * index]
end

local values = redis.call('MGET', unpack(locks))
local any_queue = redis.call('EXISTS', unpack(queues)) > 0
local results, mine = {}, {}
for index = 1, count do
  local free = values[index] == ARGV[index] and not (any_queue and redis.call('EXISTS', queues[index]) == 1)
  results[index] = free and 1 or 0
  if free then mine[#mine + 1] = locks[index] end
end
if #mine > 0 then redis.call('DEL', unpack(mine)) end
return #mine == count and 1 or results
