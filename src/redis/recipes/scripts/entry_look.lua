-- Looks for a cache entry again, for a caller that has missed it.
-- KEYS: entry, its side key, the count of builds, the last invalidated build, [the lock that a
--       builder is to take first]
-- ARGV: the caller's series or "", and its count; "builder", or a waiter's name for a new series;
--       how long a count is kept, in ms; [the lock's value and ttl ms]
-- Returns the value; {series or "", count}; or nil if the lock is busy.
--#include parts/entry.lua
local value = entry_for(redis.call('GET', KEYS[1]), KEYS[2])
if value then return value end

if ARGV[1] ~= '' then
  local spare = redis.call('GET', KEYS[4]) or ''
  local series, build, start = string.match(spare, '^(%S+) (%d+) ()')
  if series == ARGV[1] and tonumber(build) > tonumber(ARGV[2]) then return string.sub(spare, start) end
end

if KEYS[5] and not redis.call('SET', KEYS[5], ARGV[5], 'NX', 'PX', ARGV[6]) then
  if redis.call('GET', KEYS[5]) ~= ARGV[5] then return false end
--#include parts/extend.lua
  extend(KEYS[5], ARGV[6])
end

local series, count = string.match(redis.call('GET', KEYS[3]) or '', '^(%S+) (%d+)$')
local builder = ARGV[3] == 'builder'
if builder and not series then return {'', 0} end
series, count = series or ARGV[3], (count or 0) + (builder and 1 or 0)
-- A full server refuses the write. Then the caller has no mark, and waits for an entry.
if redis.pcall('SET', KEYS[3], series .. ' ' .. count, 'PX', ARGV[4]).err then return {'', 0} end
return {series, not builder and series == ARGV[1] and tonumber(ARGV[2]) or count}
