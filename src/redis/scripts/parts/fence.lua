-- max(counter + 1, the time in microseconds); 0 without a counter. Needs clock.lua.
local function mint(counter)
  if not counter then return 0 end
  local now = microseconds()
  local last = tonumber(redis.call('SET', counter, digits(now), 'GET'))
  if not last or last < now then return now end
  redis.call('SET', counter, digits(last + 1))
  return last + 1
end
