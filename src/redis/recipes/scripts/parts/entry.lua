-- A cache entry is a plain string at its key, and so is a lock. While the key holds what may be a
-- lock's value, the entry is in a side key instead, after the SHA-1 of that value. So the side key
-- counts only until the key is changed or deleted.
local function may_be_lock(found)
  local token = '^%x%x%x%x%x%x%x%x%-%x%x%x%x%-4%x%x%x%-[89ab]%x%x%x%-%x%x%x%x%x%x%x%x%x%x%x%x'
  if string.find(found, '^latchkey:%S+ ') then return true end
  return string.find(found, token .. '$') or string.find(found, token .. ' ')
end

-- The entry, given what its key holds; false if there is none.
local function entry_for(found, side_key)
  if not found or not may_be_lock(found) then return found end
  local beside = redis.call('GET', side_key)
  return beside and string.sub(beside, 1, 40) == redis.sha1hex(found) and string.sub(beside, 41)
end
