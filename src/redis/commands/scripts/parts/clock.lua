-- Left to itself, Lua writes large numbers with an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end
