-- Makes a key last at least so long. It writes even when it lasts longer already, so that a replica
-- refuses and WAIT has a write to cover.
local function extend(key, ttl)
  local left = redis.call('PTTL', key)
  if left >= tonumber(ttl) then
    redis.call('PEXPIRE', key, string.format('%d', math.max(left, 1)))
  elseif left >= 0 then
    redis.call('PEXPIRE', key, ttl)
  end
end
