-- Makes an exclusive lock last at least so long.
-- KEYS: lock, [age]
-- ARGV: value, ttl ms, [the age key's value and its ttl ms]
-- Returns 1 if the lock holds this value, or 0.
--#include parts/read.lua
--#include parts/extend.lua

if read(KEYS[1]) ~= ARGV[1] then return 0 end
extend(KEYS[1], ARGV[2])
if KEYS[2] then redis.pcall('SET', KEYS[2], ARGV[3], 'PX', ARGV[4]) end
return 1
