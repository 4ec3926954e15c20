-- Takes a read lock or a permit: a first try, a retry, or a waiter's claim.
-- KEYS: lock, holders, [queue, [fence counter]]
-- ARGV: value, ttl ms, kind, [queue entry, ticket or 0, "stay" in the queue or "leave" it if busy,
--       ["test" whether a script may publish]]
-- Returns what acquire.lua does.
local key, holders, queue, counter = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local value, ttl, kind, entry = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
--#include parts/clock.lua
--#include parts/fence.lua
--#include parts/group_value.lua

-- Nobody holds it or waits. This case comes first because defining the functions below takes time.
if not entry and redis.pcall('EXISTS', key, holders, queue or key) == 0 then
  local started, fence = microseconds(), mint(counter)
  local id, expiry = group_value(kind, value, started), digits(math.floor(started / 1000) + ttl)
  redis.call('ZADD', holders, counter and digits(-fence) or '0', id, expiry, value)
  redis.call('PEXPIREAT', holders, expiry)
  redis.call('SET', key, id, 'PXAT', expiry)
  return fence
end

local ticket = tonumber(ARGV[5]) or 0
--#include parts/read.lua
--#include parts/queue.lua
--#include parts/group.lua

-- Redis lets a script that has written anything go on past maxmemory. So a new caller's first write
-- is one that a full server refuses, though it changes nothing.
if not entry then redis.call('ZADD', holders, 'XX', '0', '') end

local muted = ARGV[7] and not pattern_listeners() and 1 or 0
local held = read(key)
local group = open_group(held)
if group and not last_expiry() then
  redis.call('DEL', key)
  held, group = false, nil
end
if not group then delete_holders() end

local mine, queued = held == value or group and holds(value), 0
if mine then
  if entry then queued = leave_with_grant(entry) end
else
  if entry then ticket, queued = join(entry, ticket) end
  if queue then drop_lapsed() end
  if group then mine = admit(group, entry, kind) end
  if group and mine then set_kind(group, kind) end
  if not held then mine = not hand_over(entry) and not undecided end
  if entry and (mine or ARGV[6] ~= 'stay') then redis.call('ZREM', queue, entry) end
end
if not mine then
  local unsure = undecided
  if group and queued == 1 and ARGV[6] ~= 'stay' then admit(group, nil) end
  if group then seal(group) end
  if unsure then return {3, 0, ticket, queued, muted} end
  local left = redis.call('PTTL', key)
  return {held == true and left == -1 and 2 or 0, left, ticket, queued, muted, count_ahead(entry, ticket)}
end

local fence = group and -redis.call('ZSCORE', holders, group.value) or 0
if fence == 0 then fence = mint(counter) end
held = group and group.value or group_value(kind, value, now_us)
redis.call('ZADD', holders, digits(0 - fence), held)
group = group or open_group(held)
hold_for(value, ttl)
admit(group, nil)
seal(group)
return {1, fence, ticket, queued, muted}
