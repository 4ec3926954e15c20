-- Describes a lock, and changes nothing.
-- KEYS: lock, [holders, queue]
-- Returns {kind, PTTL, waiters, then a value and its milliseconds left for each holder}.
local key, holders, queue = KEYS[1], KEYS[2], KEYS[3]
--#include parts/read.lua
--#include parts/clock.lua
--#include parts/clock_shift.lua

local held, left = read(key), redis.call('PTTL', key)
local waiters = queue and redis.call('ZCOUNT', queue, '(0', '+inf') or 0
if not held then return {'free', left, waiters} end
if held == true then return {'foreign', left, waiters} end
local kind = string.match(held, '^latchkey:(%S+) ')
if not kind then return {'exclusive', left, waiters, held, left} end

local reply = {kind, left, waiters}
if holders and redis.call('ZSCORE', holders, held) then
  local now = math.floor(microseconds() / 1000)
  now = now - clock_shift(now)
  local live = redis.call('ZRANGEBYSCORE', holders, '(' .. digits(now), '+inf', 'WITHSCORES', 'LIMIT', '0', '50000')
  for index = 1, #live, 2 do
    reply[index + 3], reply[index + 4] = live[index], live[index + 1] - now
  end
end
return reply
