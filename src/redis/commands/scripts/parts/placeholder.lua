-- The value that stands in for a holder whose lock was broken, as `placeholder_for` makes it.
local function placeholder(value)
  return '00000000-0000-4000-8000-' .. string.sub(value, 25, 36) .. ' broken: ' .. string.sub(value, 1, 36)
end
