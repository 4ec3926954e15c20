-- The lock key's value for a group that `holder` starts at `time`, in microseconds.
local function group_value(kind, holder, time)
  return string.format('latchkey:%s %s:%.0f', kind, string.match(holder, '^%S*'), time)
end
