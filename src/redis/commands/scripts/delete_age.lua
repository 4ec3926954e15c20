-- Deletes a lock's age, unless a later holder has written its own.
-- KEYS: lock, age. The lock is named only so that a proxy picks its server.
-- ARGV: token
if string.match(redis.call('GET', KEYS[2]) or '', '^%S*') ~= ARGV[1] then return 0 end
return redis.call('DEL', KEYS[2])
