-- Describes a lock and one page of its holders, in bounded time. It changes nothing.
-- KEYS: lock, then its holders, queue and age keys under each prefix that its holders may use
-- ARGV: how many waiters to name, [the score that the page starts at, how many with it to skip]
-- Returns {the lock's value, or 0 if it is unset and 1 if it has another type; its PTTL}. With side
-- keys also: the ms that it has been held or -1, the number of waiters, {entry, ms waited, ...}.
-- For a group whose holders set is there also: the number of holders, {value, ms left, ...}, and
-- unless that is the last page, the next one's score and skip.
local key = KEYS[1]
--#include parts/read.lua
--#include parts/clock.lua

local held, left = read(key), redis.call('PTTL', key)
local value = type(held) == 'string' and string.sub(held, 1, 131072) -- Data may be far longer.
if #KEYS == 1 then return {value or held and 1 or 0, left} end

local at = 2
for index = 2, #KEYS > 4 and #KEYS or 0, 3 do
  if redis.call('EXISTS', KEYS[index], KEYS[index + 1], KEYS[index + 2]) > 0 then
    at = index
    break
  end
end
local holders, queue, age = KEYS[at], KEYS[at + 1], KEYS[at + 2]
--#include parts/clock_shift.lua
local now_us = microseconds()

-- The rank of the first member with at least this score, and the set's size. It is a binary search,
-- because the smallest ACL allows neither ZCOUNT nor ZRANK.
local function rank_of(set, score)
  local size = redis.call('ZCARD', set)
  local low, high = 0, size
  while low < high do
    local middle = math.floor((low + high) / 2)
    local found = tonumber(redis.call('ZRANGE', set, middle, middle, 'WITHSCORES')[2])
    if found < score then low = middle + 1 else high = middle end
  end
  return low, size
end

local first, size = rank_of(queue, 1)
local waiters = {}
if first < size and tonumber(ARGV[1]) > 0 then
  waiters = redis.call('ZRANGE', queue, first, first + ARGV[1] - 1, 'WITHSCORES')
  for index = 2, #waiters, 2 do waiters[index] = math.max(now_us - waiters[index], 0) / 1000 end
end
local reply = {value or held and 1 or 0, left, -1, size - first, waiters}
if not value then return reply end

if not string.find(value, '^latchkey:%S+ ') then
  local token, at_expiry = string.match(tostring(read(age)), '^(%S+) (%d+)$')
  if token == string.match(value, '^%S*') then reply[3] = at_expiry - redis.call('PTTL', age) end
  return reply
end
local started = string.match(value, '^%S+ [^:]+:(%d+)$')
if started then reply[3] = math.max(now_us - started, 0) / 1000 end
if not redis.call('ZSCORE', holders, held) then return reply end

local now = math.floor(now_us / 1000)
now = now - clock_shift(now)
first, size = rank_of(holders, now + 1)
local from, skip = tonumber(ARGV[2]) or 0, tonumber(ARGV[3]) or 0
local rank = from > now and rank_of(holders, from) + skip or first

-- In small steps, because each holder's owner may have 64 KiB.
local page, bytes, lowest, highest = {}, 0, nil, nil
while rank < size and #page < 2000 and bytes < 500000 do
  local step = redis.call('ZRANGE', holders, rank, rank + 39, 'WITHSCORES')
  for index = 1, #step, 2 do
    highest = tonumber(step[index + 1])
    lowest, bytes = lowest or highest, bytes + #step[index]
    page[#page + 1] = step[index]
    page[#page + 1] = highest - now
  end
  rank = rank + 40
end
reply[6], reply[7] = size - first, page
-- Ranks change when holders renew. So the next page repeats the last score's holders if it can.
if rank < size then
  reply[8], reply[9] = highest, lowest == highest and rank - rank_of(holders, highest) or 0
end
return reply
