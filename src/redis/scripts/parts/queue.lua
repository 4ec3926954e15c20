-- The queue is a sorted set of entries "<version> <kind> <client> <claim ms> <value>". A positive
-- score is a waiter's ticket. A negative one marks an offer, and is minus the millisecond at which
-- it lapses. So does a check, "1 check <client> 0 -", which any waiter of that client answers by
-- asking again. Needs clock.lua, and the locals `key` and `queue`; `queue` may be nil.
local now_us = microseconds()
local now = math.floor(now_us / 1000)

local function parse(entry)
  return string.match(entry, '^%d+ (%S+) (%S+) (%d+) (.+)$')
end

local function check_of(entry)
  return '1 check ' .. (select(2, parse(entry)) or '') .. ' 0 -'
end

-- A client that let an offer or a check lapse is frozen or cut off, so all of its entries go at once.
-- If it comes back, its waiters rejoin with their tickets.
local function drop_lapsed()
  local lapsed = redis.call('ZRANGEBYSCORE', queue, digits(-now), '(0')
  if #lapsed == 0 then return end
  local gone = {}
  for _, entry in ipairs(lapsed) do gone[select(2, parse(entry)) or ''] = true end
  for _, entry in ipairs(redis.call('ZRANGE', queue, '0', '-1')) do
    if gone[select(2, parse(entry)) or ''] then redis.call('ZREM', queue, entry) end
  end
end

-- Puts an entry in its place. Returns its ticket, and 1 if it was there already.
local function join(entry, ticket)
  if ticket == 0 then
    local last = redis.call('ZRANGE', queue, '-1', '-1', 'WITHSCORES')[2]
    ticket = math.max(now_us, (tonumber(last) or 0) + 1)
  end
  local added = redis.call('ZADD', queue, digits(ticket), entry)
  redis.call('ZREM', queue, check_of(entry))
  redis.call('PEXPIRE', queue, '5000')
  return ticket, 1 - added
end

-- The first waiter, unless that is the caller or there is none.
local function ahead_of(me)
  local entry = queue and redis.call('ZRANGEBYSCORE', queue, '(0', '+inf', 'LIMIT', '0', '1')[1]
  if entry ~= me then return entry end
end

-- How many received the message; nil if we may not publish.
local function publish(client, message)
  local prefix = string.sub(queue, 1, string.find(queue, 'latchkey:{', 1, true) - 1)
  return tonumber(redis.pcall('PUBLISH', prefix .. 'latchkey:wake:' .. client, message))
end

-- How many receive a message for a client that can't exist: they listen to a pattern, as a monitoring
-- tool does. Nil if we may not publish.
local pattern_count
local function pattern_listeners()
  pattern_count = pattern_count or publish('00000000-0000-0000-0000-000000000000', '')
  return pattern_count
end

-- Sends a message to a waiter's client. One that is not subscribed is dead, and its entry is dropped.
-- If we may not publish, its own timer will do instead.
local function reach(entry, message)
  local _, client, claim = parse(entry)
  if client and tonumber(claim) >= 1 then
    local received = publish(client, message)
    if not received or received > 0 and received > (pattern_listeners() or 0) then return true end
  end
  redis.call('ZREM', queue, entry, check_of(entry))
  return false
end

-- Tells a waiter that its turn has come, and returns its value and its time to claim. Nil if it is dead.
local function offer(entry)
  local _, _, claim, value = parse(entry)
  if not reach(entry, string.match(value or '', '^%S*')) then return nil end
  redis.call('ZADD', queue, digits(-(now + claim)), entry)
  redis.call('ZREM', queue, check_of(entry))
  return value, claim
end

-- Whether a waiter whose turn has not come may go on holding up others. The empty message wakes
-- nobody. A frozen client passes until its check lapses.
local function still_waits(entry)
  if not reach(entry, '') then return false end
  redis.call('ZADD', queue, 'NX', digits(-(now + 1000)), check_of(entry))
  return true
end

-- Gives the free key to the first live waiter ahead of `me`, whatever its kind: a reader or a permit
-- holder makes a group of it when it claims. False if there is none.
local function hand_over(me)
  for entry in function() return ahead_of(me) end do
    local value, claim = offer(entry)
    if value then
      redis.call('SET', key, value, 'PX', claim)
      return true
    end
  end
  return false
end
