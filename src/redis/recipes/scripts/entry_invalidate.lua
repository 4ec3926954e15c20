-- Deletes a cache entry, and takes the lock from its builder so that it can't store another.
-- KEYS: entry, its side key, the builder's lock
-- Returns 1.
--#include parts/entry.lua
local found = redis.call('GET', KEYS[1])
if found and entry_for(found, KEYS[2]) == found then redis.call('DEL', KEYS[1]) end
redis.call('DEL', KEYS[2])

-- Readers only wait for a build, so a group of them stays.
local holder = redis.call('GET', KEYS[3])
if holder and not string.find(holder, '^latchkey:') then redis.call('DEL', KEYS[3]) end
return 1
