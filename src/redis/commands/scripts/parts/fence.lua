-- max(counter + 1, the time in microseconds); 0 without a counter. Needs clock.lua.
local function mint(counter)
  if not counter then return 0 end
  local time = redis.call('TIME')
  local now = time[1] * 1000000 + time[2]
  local text = time[1] .. string.sub('00000' .. time[2], -6) -- Much quicker than digits(now).
  local last = tonumber(redis.call('SET', counter, text, 'GET'))
  if not last or last < now then return now end
  redis.call('SET', counter, digits(last + 1))
  return last + 1
end
