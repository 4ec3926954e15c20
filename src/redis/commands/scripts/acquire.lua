-- Takes an exclusive lock: a fenced first try, a retry, or a waiter's claim.
-- KEYS: lock, [queue, [fence counter]]
-- ARGV: value, ttl ms, [kind, queue entry, ticket or 0, "stay" in the queue or "leave" it if busy,
--       ["test" whether a script may publish]]
-- Returns the fence, or {status, number, ticket, 1 if the entry was queued, 1 if the test failed,
-- unless granted: how many are ahead, and 1 if an offer to the entry had lapsed}.
-- Status 1: granted, with the fence. 0: busy, with the PTTL. 2: the key has another type and no TTL.
-- 3: undecided, so ask again.
--
-- Every path writes, so that a replica refuses instead of saying busy, and WAIT has a write to cover.
local key, queue, counter = KEYS[1], KEYS[2], KEYS[3]
local value, ttl, entry, ticket = ARGV[1], ARGV[2], ARGV[4], ARGV[5] and tonumber(ARGV[5]) or 0
--#include parts/clock.lua
--#include parts/fence.lua

if not entry then
  local fence = mint(counter) -- First: a script that fails is not rolled back.
  if redis.call('SET', key, value, 'NX', 'PX', ttl) then return fence end
end

--#include parts/read.lua
--#include parts/queue.lua
local muted = ARGV[7] and not pattern_listeners() and 1 or 0
local held, queued, was_offered = read(key), 0, false
if entry and held == value then
  queued = leave_with_grant(entry)
elseif entry then
  was_offered = ticket > 0 and (tonumber(redis.call('ZSCORE', queue, entry)) or 0) < 0
  ticket, queued = join(entry, ticket)
  if not held then drop_lapsed() end
  held = held or hand_over(entry) and read(key)
  if not (held or undecided) or ARGV[6] ~= 'stay' then redis.call('ZREM', queue, entry) end
  if undecided then return {3, 0, ticket, queued, muted, 0, was_offered} end
  if queued == 1 and ARGV[6] ~= 'stay' then wake_next(held) end
end

local left = redis.call('PTTL', key)
if held and held ~= value then
  local status = held == true and left == -1 and 2 or 0
  return {status, left, ticket, queued, muted, count_ahead(entry, ticket), was_offered}
end
local fence = mint(counter)
redis.call('SET', key, value, 'PX', digits(math.max(left, tonumber(ttl))))
return {1, fence, ticket, queued, muted}
