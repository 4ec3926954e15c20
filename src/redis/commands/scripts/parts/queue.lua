-- The queue is a sorted set of entries "<version> <kind> <client> <claim ms> <value>". A positive
-- score is a waiter's ticket. A negative one marks an offer, and is minus the millisecond at which
-- it lapses. So does a check, "1 check <client> 0 -", which any waiter of that client answers by
-- asking again. Needs clock.lua, and the locals `key` and `queue`; `queue` may be nil.
local now_us = #KEYS > 1 and microseconds() or 0 -- A lock alone needs no clock, and TIME may be denied.
local now = math.floor(now_us / 1000)

-- A script passes or admits at most so many waiters, since Redis serves nobody else meanwhile. If
-- that leaves open who is next, it sets `undecided`, and a further request goes on from there.
local steps, undecided = 100, false
local caller -- The client that runs this script, if known. It is alive, whatever its subscription does.
local gone = {} -- Clients that let an offer or a check lapse.

local function parse(entry)
  return string.match(entry, '^%d+ (%S+) (%S+) (%d+) (.+)$')
end

local function client_of(entry)
  return string.match(entry, '^%d+ %S+ (%S+) ') or ''
end

local function check_of(entry)
  return '1 check ' .. client_of(entry) .. ' 0 -'
end

-- A client that let an offer or a check lapse is frozen or cut off, so all of its entries go. In a
-- short queue they go at once. In a long one they go as their turns come, and a lapsed check marks
-- the client for ten seconds. If it comes back, its waiters rejoin with their tickets.
local function drop_lapsed()
  local lapsed = redis.call('ZRANGEBYSCORE', queue, digits(-now), '(0', 'WITHSCORES', 'LIMIT', '0', '64')
  for index = 1, #lapsed, 2 do
    local entry = lapsed[index]
    local client, check = client_of(entry), check_of(entry)
    if client ~= caller then
      gone[client] = true
      redis.call('ZADD', queue, 'GT', digits(-now), check)
    end
    if entry ~= check or client == caller or now + lapsed[index + 1] > 10000 then
      redis.call('ZREM', queue, entry)
    end
  end
  if not next(gone) or redis.call('ZCARD', queue) > 64 then return end
  for _, entry in ipairs(redis.call('ZRANGE', queue, '0', '-1')) do
    if gone[client_of(entry)] then redis.call('ZREM', queue, entry) end
  end
end

-- Puts an entry in its place. Returns its ticket, and 1 if it was there already.
local function join(entry, ticket)
  caller = client_of(entry)
  if ticket == 0 then
    local last = redis.call('ZRANGE', queue, '-1', '-1', 'WITHSCORES')[2]
    ticket = math.max(now_us, (tonumber(last) or 0) + 1)
  end
  local added = redis.call('ZADD', queue, digits(ticket), entry)
  redis.call('ZREM', queue, check_of(entry))
  redis.call('PEXPIRE', queue, '5000')
  return ticket, 1 - added
end

-- Removes the entry of a waiter that claims. It keeps the queue alive, since while the lock keeps
-- changing hands the others need not ask. Returns 1 if the entry was there.
local function leave_with_grant(entry)
  redis.call('PEXPIRE', queue, '5000')
  return redis.call('ZREM', queue, entry)
end

-- The first waiter, unless that is the caller or there is none. Nil and `undecided` if the script
-- has no step left for it.
local function ahead_of(me)
  local entry = queue and redis.call('ZRANGEBYSCORE', queue, '(0', '+inf', 'LIMIT', '0', '1')[1]
  if not entry or entry == me then return nil end
  undecided = steps <= 0
  steps = steps - 1 - #entry / 256
  if not undecided then return entry end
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
-- If we may not publish, or the client is "poll:<id>", its own timer will do instead.
local function reach(entry, message)
  local _, client, claim = parse(entry)
  if client and gone[client] then
    redis.call('ZREM', queue, entry)
    return false
  elseif client and tonumber(claim) >= 1 then
    if string.find(client, '^poll:') then return true end
    local received = publish(client, message)
    if client == caller or not received then return true end
    if received > 0 and received > (pattern_listeners() or 0) then return true end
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

-- For a waiter that polls, and does so sooner as its turn nears: how many are ahead, up to 50.
local function count_ahead(entry, ticket)
  if not entry or not string.find(client_of(entry), '^poll:') then return 0 end
  return #redis.call('ZRANGEBYSCORE', queue, '(0', '(' .. digits(ticket), 'LIMIT', '0', '50')
end

-- A writer has left the queue while a group holds the lock. The first live waiter may fit in now,
-- and its request then admits those behind it.
local function wake_next(held)
  if type(held) ~= 'string' or not string.find(held, '^latchkey:') then return end
  for entry in function() return ahead_of(nil) end do
    local kind, _, _, value = parse(entry)
    if kind == 'exclusive' or reach(entry, string.match(value or '', '^%S*')) then return end
  end
end

-- Gives the free key to the first live waiter ahead of `me`, whatever its kind: a reader or a permit
-- holder makes a group of it when it claims. Returns its entry; false if there is none, or it
-- is `undecided`.
local function hand_over(me)
  for entry in function() return ahead_of(me) end do
    local value, claim = offer(entry)
    if value then
      redis.call('SET', key, value, 'PX', claim)
      return entry
    end
  end
  return false
end
