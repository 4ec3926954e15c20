-- Starts a periodic job's run if one is due: takes its lock, and sets its marker, record and
-- unfinished keys. The times follow the rules of Schedule.
-- KEYS: lock, marker, record, unfinished, starting, [fence counter]
-- ARGV: the lock's value and ttl ms; the run's token and owner; the prefix's size; in ms, the period,
--       the tolerance, the record's life and the caller's wall clock
-- Returns {1, fence, the marker's PTTL, the record's value and PTTL}; {0, why not}; or {2} if the
-- last run had another period or prefix, which this script leaves to the caller.
local key, marker_key, record_key, unfinished = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local value, run, owner, life = ARGV[1], ARGV[3], ARGV[4], ARGV[8]
local marker, record = redis.call('GET', marker_key), redis.call('GET', record_key)
local marked = marker and string.match(marker, '^%S*')

local prefix, period, last_life, last_late
if record then
  prefix, period, last_life, last_late = string.match(record, '^%S+ %S+ (%d+) (%d+) (%d+) %d+ (%-?%d+) ')
  if prefix ~= ARGV[5] or period ~= ARGV[6] then return {2} end
end
if marker and marked ~= run then
  if redis.call('EXISTS', key) + redis.call('EXISTS', KEYS[5]) > 0 then return {0, 'running'} end
  return {0, string.match(redis.call('GET', unfinished) or '', ' (.*)') == marked and 'failed' or 'done'}
end

local held = redis.pcall('GET', key)
if held and held ~= value then
  if marker then redis.call('DEL', marker_key) end -- An earlier copy of this request had set it.
  return {0, 'running'}
end

-- A late copy of this request, whose run is over and whose period was given back.
if record and not marker and not held and string.match(record, '^%S*') == run then return {0, 'running'} end

--#include parts/clock.lua
--#include parts/fence.lua
local fence = mint(KEYS[6])
if not (marker and record) then
  local tolerance = tonumber(ARGV[7])
  local window, late = ARGV[6] - tolerance, 0
  if record and tolerance > 0 then
    local since_due = last_life - redis.call('PTTL', record_key) + last_late
    late = since_due < window and since_due or since_due - period
    if late >= window then
      late = 0
    elseif since_due >= window and late < 0 and late > -tolerance / 2 then
      late = math.min(late + 1 + math.floor(period / 10000), 0)
    end
  end
  local marker_life = digits(math.max(window - late, math.min(tolerance, window), 10))
  record = table.concat({run, run, ARGV[5], ARGV[6], life, marker_life, digits(late), ARGV[9], owner}, ' ')
  redis.call('SET', record_key, record, 'PX', life)
  redis.call('SET', unfinished, run .. ' ' .. run, 'PX', life)
  redis.call('SET', marker_key, owner == '' and run or run .. ' ' .. owner, 'PX', marker_life)
end
redis.call('SET', key, value, 'PX', held and digits(math.max(redis.call('PTTL', key), ARGV[2])) or ARGV[2])
return {1, fence, redis.call('PTTL', marker_key), record, redis.call('PTTL', record_key)}
