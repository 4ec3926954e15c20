-- Makes one reader's or permit holder's lease last at least so long.
-- KEYS: lock, holders
-- ARGV: value, ttl ms
-- Returns 1 if this value is a holder, or 0.
local key, holders, queue = KEYS[1], KEYS[2], nil
--#include parts/read.lua
--#include parts/clock.lua
--#include parts/queue.lua
--#include parts/group.lua
--#include parts/extend.lua

local held = read(key)
if held == ARGV[1] then -- A downgrade was sent, and has not run.
  extend(key, ARGV[2])
  return 1
end
local group = open_group(held)
if not group or not holds(ARGV[1]) then return 0 end
hold_for(ARGV[1], ARGV[2])
seal(group)
return 1
