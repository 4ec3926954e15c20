-- Makes an exclusive lock last at least so long.
-- KEYS: lock
-- ARGV: value, ttl ms
-- Returns 1 if the lock holds this value, or 0.
--#include parts/read.lua
--#include parts/extend.lua

if read(KEYS[1]) ~= ARGV[1] then return 0 end
extend(KEYS[1], ARGV[2])
return 1
