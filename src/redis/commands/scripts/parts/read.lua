-- The key's string; false if it is unset, true if it holds another type.
local function read(name)
  local found = redis.pcall('GET', name)
  if type(found) ~= 'table' then return found end
  if string.find(found.err, 'WRONGTYPE', 1, true) then return true end
  return redis.call('GET', name) -- raises the error
end
