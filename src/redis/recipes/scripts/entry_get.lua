-- Reads a cache entry.
-- KEYS: entry, its side key
-- Returns the value or nil.
--#include parts/entry.lua
return entry_for(redis.call('GET', KEYS[1]), KEYS[2])
