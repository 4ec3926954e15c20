-- A group's key expires exactly with its longest lease. Moving a slot keeps the key's remaining time,
-- but the leases are instants on the old node's clock. So this gives how many milliseconds too early
-- they would end on this node; 0 if they wouldn't. Needs the locals `key` and `holders`.
local function clock_shift(now)
  local last = tonumber(redis.call('ZRANGE', holders, '-1', '-1', 'WITHSCORES')[2])
  local shift = now + redis.call('PTTL', key) - last
  return last > 0 and shift > 2 and shift or 0 -- Holders write 2 ms off their leases.
end
