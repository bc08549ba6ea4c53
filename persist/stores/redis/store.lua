-- Every change to a store on Redis is one call of a script, and so one transaction.
-- persist/stores/sqlite/store.py does the same things in SQL, and is easier to read first.
--
-- This file can add jobs, and work.lua is appended to it for everything else. Redis runs a script
-- from its first line each time, so a publisher is sent only this part.
--
-- An entry is a job as one string:  host \0 rank id \0 attempts \0 crashes \0 key \0 payload
-- The rank and the id have a fixed width, so entries sort by host, then priority, then arrival.
local reply = KEYS[1]    -- this node's last answer, for a call that it sends again
local counts = KEYS[2]   -- hash; also holds the format, the last job id and the last version
local waiting = KEYS[3]  -- sorted set of entries, all with score 0
local hosts = KEYS[4]    -- set of the hosts that have an entry in `waiting`
local delayed = KEYS[5]  -- sorted set of entries, by due time
local parked = KEYS[6]   -- list of entries
local seen = KEYS[7]     -- set of keys
local expiring = KEYS[8] -- sorted set of the keys of finished tasks, by expiry
local skipped = KEYS[9]  -- list of the failure records that are not retried

local call = redis.call
local name, node, serial, grows, last_write, format, lease, args =
  unpack(cmsgpack.unpack(ARGV[1]))
local op = {}            -- the operations, by name
local count_changes = {} -- what this call adds to `counts`
local arrived = false    -- whether to wake the nodes, because a host now has jobs
local UNTRIED = "\0" .. "0\0" .. "0\0" -- no attempts, and no crashes

-- The server's clock, so that the nodes' clocks need not agree. If it has been set back, the step
-- is added to it from then on, or every due time and lease would be late by that much.
local reading, offset
local function clock()
  if not reading then
    local time, stored = call("TIME"), call("HMGET", counts, "clock", "clock offset")
    local wall = time[1] + time[2] / 1e6
    offset = math.max(tonumber(stored[2]) or 0, (tonumber(stored[1]) or 0) - wall)
    reading = wall + offset
  end
  return reading
end

local function count(what, n) count_changes[what] = (count_changes[what] or 0) + n end

-- unpack() fails near 8,000 values.
local function in_chunks(command, key, values)
  for i = 1, #values, 2000 do call(command, key, unpack(values, i, math.min(i + 1999, #values))) end
end

local function enqueue(host, entries)
  local members = {}
  for i = 1, #entries do members[2 * i - 1], members[2 * i] = "0", entries[i] end
  in_chunks("ZADD", waiting, members)
  if #entries > 0 and call("SADD", hosts, host) == 1 then arrived = true end
end

local function is_new(key) return key == "" or call("SADD", seen, key) == 1 end

local function is_merged(variant) return variant ~= "" and call("SISMEMBER", seen, variant) == 0 end

-- The key under which a job with a variant or an alias is queued, or nil if it is dropped.
local function admit(key, payload, variant, alias, may_repeat)
  if is_new(key) then
    if variant ~= "" then call("SADD", seen, variant) end
    if alias ~= "" then call("SADD", seen, alias) end
    return key
  elseif may_repeat then
    return is_new(variant) and variant or nil
  elseif is_merged(variant) and call("HINCRBY", counts, "merged", 1) == 1 then
    call("RPUSH", skipped, cmsgpack.pack({"merged", "", "", false, payload}))
  end
end

-- Jobs come in groups: {host, rank, delay, parked, skip_reason, repeat, {key, payload...}, more keys}.
-- "More keys" is {variant, alias...}, or false if no job in the group has either.
local function add(groups)
  local size, added = 0, 0
  for _, group in ipairs(groups) do size = size + #group[7] / 2 end
  local id = size > 0 and call("HINCRBY", counts, "last id", size) - size
  for _, group in ipairs(groups) do
    local host, rank, delay, is_parked, skip_reason, may_repeat, jobs, more = unpack(group)
    local start, due = host .. "\0" .. rank, {}
    for i = 1, #jobs, 2 do
      local key, payload = jobs[i], jobs[i + 1]
      if more then key = admit(key, payload, more[i], more[i + 1], may_repeat)
      elseif not is_new(key) then key = nil end
      if key then
        added, id = added + 1, id + 1
        local entry = start .. string.format("%013d", id) .. UNTRIED .. key .. "\0" .. payload
        if skip_reason ~= "" then
          call("RPUSH", skipped, cmsgpack.pack({"skipped", skip_reason, "", false, payload, "", "", key}))
          count("skipped", 1)
        elseif is_parked then call("RPUSH", parked, entry)
        elseif delay > 0 then call("ZADD", delayed, clock() + delay, entry)
        else due[#due + 1] = entry end
      end
    end
    enqueue(host, due)
  end
  count("discovered", added)
  return added
end

function op.add(jobs, expires_keys)
  if expires_keys then
    local now = clock()
    in_chunks("SREM", seen, call("ZRANGEBYSCORE", expiring, 0, now))
    call("ZREMRANGEBYSCORE", expiring, 0, now)
  end
  return add(jobs)
end

-- Checks the store's format and that no write was lost, and runs the operation at most once.
local function run()
  local stored_format = call("HGET", counts, "format")
  if stored_format and tonumber(stored_format) ~= format then return redis.error_reply("FORMAT " .. stored_format) end
  if last_write and not stored_format then return redis.error_reply("VANISHED store") end
  -- The node's last answer opens with its serial number. An older one means that writes were lost.
  local before = (serial or last_write) and call("GET", reply)
  if last_write and before ~= "" and (tonumber(string.match(before or "", "^%d+")) or -1) < last_write then
    return redis.error_reply("ROLLBACK store")
  end
  if not serial then return cmsgpack.pack(op[name](unpack(args)) or false) end

  if before and string.sub(before, 1, #serial) == serial then return string.sub(before, #serial + 1) end
  -- A script cannot roll back, and a full Redis refuses only a script's first write. So work that
  -- needs room opens with a write that can be refused, and work that frees room with one that cannot.
  local opens_with_a_write = name == "add" and not args[2] -- or else it deletes expired keys first
  if not grows then call("DEL", reply)
  elseif not opens_with_a_write then call("SET", reply, "", "EX", "900") end
  local answer = cmsgpack.pack(op[name](unpack(args)) or false)
  if name == "drop" then return answer end
  if not stored_format then call("HSET", counts, "format", format) end
  for what, n in pairs(count_changes) do
    if n ~= 0 then call("HINCRBY", counts, what, n) end
  end
  if reading then call("HSET", counts, "clock", reading, "clock offset", offset) end
  if arrived then call("PUBLISH", hosts, node) end
  call("SET", reply, serial .. answer, "EX", "900")
  return answer
end
