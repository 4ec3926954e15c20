-- Says whether a token holds a lock. It only reads.
-- KEYS: lock, [holders]
-- ARGV: the token; or for a reader or a permit holder, its value
-- Returns 1 or 0.
local held = redis.call('GET', KEYS[1])
if not held then return 0 end
if not KEYS[2] then return string.sub(held, 1, #ARGV[1]) == ARGV[1] and 1 or 0 end
return redis.call('ZSCORE', KEYS[2], held) and redis.call('ZSCORE', KEYS[2], ARGV[1]) and 1 or 0
