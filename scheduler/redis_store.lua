-- Every change to a store on Redis is one call of this script, and so one transaction.
-- sqlite_store.py does the same things in SQL; backlog.py says what each of them promises.
--
-- A ticket is a job as one string:  lane \0 rank id \0 attempts \0 crashes \0 key \0 payload
-- The rank and the id have a fixed width, so tickets sort by lane, then priority, then arrival.
local waiting = KEYS[1]   -- sorted set of tickets, all with score 0
local lanes = KEYS[2]     -- set of the lanes that have a ticket in `waiting`
local delayed = KEYS[3]   -- sorted set of tickets, by due time
local parked = KEYS[4]    -- list of tickets
local running = KEYS[5]   -- hash: id -> node \0 ticket
local seen = KEYS[6]      -- set of keys
local expiring = KEYS[7]  -- sorted set of the keys of finished tasks, by expiry
local records = KEYS[8]   -- list of {body, repeats}
local memos = KEYS[9]     -- hash: record key -> {position, memo}
local failed = KEYS[10]   -- list of setbacks that can be revived
local skipped = KEYS[11]  -- list of the other setbacks
local counts = KEYS[12]   -- hash; also holds the format version and the last id and note version
local notes = KEYS[13]    -- hash
local versions = KEYS[14] -- sorted set of note names, by version
local nodes = KEYS[15]    -- sorted set of nodes, by the end of their lease
local statuses = KEYS[16] -- hash: node -> status
local tickers = KEYS[17]  -- hash: lane -> {last, paused until}
local seats = KEYS[18]    -- hash: lane -> {node: seats held}
local reply = KEYS[19]    -- this node's last answer, for a call that it sends again

local call = redis.call
local name, node, serial, grows, must_exist, format, lease, a, b, c =
  unpack(cmsgpack.unpack(ARGV[1]))
local clock = call("TIME") -- the server's, so that the nodes' clocks need not agree
local now = clock[1] + clock[2] / 1e6
local tally, arrived, op = {}, false, {}

local function count(what, n) tally[what] = (tally[what] or 0) + n end

-- unpack() fails near 8,000 values.
local function in_chunks(command, key, values)
  for i = 1, #values, 2000 do call(command, key, unpack(values, i, math.min(i + 1999, #values))) end
end

local function enqueue(tickets)
  local members, last = {}, nil
  for i, ticket in ipairs(tickets) do
    members[2 * i - 1], members[2 * i] = "0", ticket
    local lane = string.sub(ticket, 1, string.find(ticket, "\0", 1, true) - 1)
    if lane ~= last and call("SADD", lanes, lane) == 1 then arrived = true end
    last = lane
  end
  in_chunks("ZADD", waiting, members)
end

local function is_new(key) return key == "" or call("SADD", seen, key) == 1 end

local function log(setback)
  call("RPUSH", setback[1] == "failed" and failed or skipped, cmsgpack.pack(setback))
end

-- A job is {key, lane, rank, payload, delay, parked, refusal}.
local function add(jobs)
  local due, added = {}, 0
  local id = #jobs > 0 and call("HINCRBY", counts, "last id", #jobs) - #jobs
  for _, job in ipairs(jobs) do
    if is_new(job[1]) then
      added, id = added + 1, id + 1
      local ticket = job[2] .. "\0" .. job[3] .. string.format("%013d", id) .. "\0" .. "0\0" .. "0\0"
        .. job[1] .. "\0" .. job[4]
      if job[7] ~= "" then
        log({"skipped", job[7], "", false, job[4]})
        count("skipped", 1)
      elseif job[6] then call("RPUSH", parked, ticket)
      elseif job[5] > 0 then call("ZADD", delayed, now + job[5], ticket)
      else due[#due + 1] = ticket end
    end
  end
  enqueue(due)
  count("discovered", added)
  return added
end

local function charged(ticket, attempts, crashes)
  local head, tried, crashed, tail = string.match(ticket, "^(%Z*%z%d+%z)(%d+)%z(%d+)(%z.*)$")
  return head .. (tried + attempts) .. "\0" .. (crashed + crashes) .. tail
end

local function requeue_jobs_of(owner, crashes)
  local held, prefix = call("HGETALL", running), owner .. "\0"
  for i = 1, #held, 2 do
    if string.sub(held[i + 1], 1, #prefix) == prefix then
      call("HDEL", running, held[i])
      enqueue({charged(string.sub(held[i + 1], #prefix + 1), 0, crashes)})
    end
  end
end

local function write_note(key, value)
  call("HSET", notes, key, value)
  call("ZADD", versions, call("HINCRBY", counts, "last version", 1), key)
end

local function enrol() call("ZADD", nodes, "NX", now + lease, node) end

local function field(key, which)
  local packed = call("HGET", key, which)
  return packed and cmsgpack.unpack(packed)
end

function op.add(jobs, forgets)
  if forgets then
    in_chunks("SREM", seen, call("ZRANGEBYSCORE", expiring, 0, now))
    call("ZREMRANGEBYSCORE", expiring, 0, now)
  end
  return add(jobs)
end

function op.lanes(most)
  local due = call("ZRANGEBYSCORE", delayed, 0, now, "LIMIT", 0, 10000)
  in_chunks("ZREM", delayed, due)
  enqueue(due)
  if call("EXISTS", waiting, delayed, running) == 0 then -- the next level may begin
    local level = call("LRANGE", parked, 0, -1)
    call("DEL", parked)
    enqueue(level)
  end
  return call("SRANDMEMBER", lanes, most)
end

function op.claim(lane, most, max_pages)
  if max_pages >= 0 then
    local room = max_pages - (call("HGET", counts, "pages") or 0) - call("HLEN", running)
    most = math.max(math.min(most, room), 0)
  end
  local tickets = call("ZRANGEBYLEX", waiting, "[" .. lane .. "\0", "(" .. lane .. "\1", "LIMIT", 0, most + 1)
  if #tickets > most then table.remove(tickets) else call("SREM", lanes, lane) end
  if #tickets == 0 then return tickets end
  call("ZREMRANGEBYLEX", waiting, "[" .. tickets[1], "[" .. tickets[#tickets])
  local leases = {}
  for i, ticket in ipairs(tickets) do
    leases[2 * i - 1], leases[2 * i] = string.sub(ticket, #lane + 12, #lane + 24), node .. "\0" .. ticket
  end
  in_chunks("HSET", running, leases)
  enrol()
  return tickets
end

local function keep_record(record) -- {key, body, identities, memo}
  local repeats = {}
  for i, identity in ipairs(record[3]) do
    if not is_new(identity) then repeats[#repeats + 1] = i - 1 end
  end
  count("items", #record[3] - #repeats)
  local position = call("RPUSH", records, cmsgpack.pack({record[2], repeats}))
  if record[4] ~= "" then call("HSET", memos, record[1], cmsgpack.pack({position, record[4]})) end
end

-- An outcome is {id, state, key, is page, delay, jobs, record, setback}. The answer says of each
-- whether it was dropped (0), kept (1), or skipped as a page that is stored already (2).
function op.settle(outcomes, new_notes, options)
  local same_page, forget_after, prefix, verdicts = options[1], options[2], node .. "\0", {}
  for i, o in ipairs(outcomes) do
    local held, state = call("HGET", running, o[1]), o[2]
    verdicts[i] = held and string.sub(held, 1, #prefix) == prefix and 1 or 0
    if verdicts[i] == 1 then
      call("HDEL", running, o[1])
      if state == "retry" or state == "returned" then
        local ticket = charged(string.sub(held, #prefix + 1), state == "retry" and 1 or 0, 0)
        if o[5] > 0 then call("ZADD", delayed, now + o[5], ticket) else enqueue({ticket}) end
      elseif o[7] and not is_new(o[7][1]) then
        verdicts[i] = 2
        log({"skipped", same_page, "", false, string.match(held, "%z(%Z*)$")})
        count("skipped", 1)
      else
        count(state, 1)
        if o[4] then count("pages", 1) end
        if o[6] then add(o[6]) end
        if o[7] then keep_record(o[7]) end
        if o[8] then
          log(o[8])
          if o[8][4] then count("gaps", 1) end
        end
        if forget_after and o[3] ~= "" then
          if state ~= "done" then call("SREM", seen, o[3])
          elseif forget_after >= 0 then call("ZADD", expiring, now + forget_after, o[3]) end
        end
      end
    end
  end
  for key, value in pairs(new_notes) do write_note(key, value) end
  return verdicts
end

function op.tick(lane, pace) -- as Ticker.tick
  local spacing, pause, slack = unpack(pace)
  local last, paused_until = unpack(field(tickers, lane) or {0, 0})
  if pause > 0 then paused_until = math.max(paused_until, now + pause) end
  local due = math.max(math.min(last, now) + spacing, paused_until)
  if now >= due then last = math.max(due, now - slack) end
  if spacing > 0 or pause > 0 then call("HSET", tickers, lane, cmsgpack.pack({last, paused_until})) end
  return {now >= due, (now >= due and last + spacing or due) - now}
end

function op.seats(lane, holding, limit)
  local held, rivals, taken = {}, 0, 0
  for other, n in pairs(field(seats, lane) or {}) do
    if other ~= node and call("ZSCORE", nodes, other) then -- a dead node's seats are free
      held[other], rivals, taken = n, rivals + 1, taken + n
    end
  end
  local share = math.max(math.min(math.ceil(limit / (rivals + 1)), limit - taken), 0)
  if limit > 0 then
    held[node] = math.max(share, holding)
    enrol()
  end
  if next(held) then call("HSET", seats, lane, cmsgpack.pack(held)) else call("HDEL", seats, lane) end
  return share
end

function op.evict(other, crashes)
  requeue_jobs_of(other, crashes)
  call("ZREM", nodes, other)
  call("HDEL", statuses, other)
end

function op.release() requeue_jobs_of(node, 0) end

function op.beat(status)
  -- If this node's own lease ran out unnoticed, the server was away, and so were all the others.
  if tonumber(call("ZSCORE", nodes, node) or now) < now then
    for _, other in ipairs(call("ZRANGE", nodes, 0, -1)) do call("ZADD", nodes, now + lease, other) end
  end
  call("ZADD", nodes, now + lease, node)
  call("HSET", statuses, node, status)
  for _, other in ipairs(call("ZRANGEBYSCORE", nodes, 0, now)) do op.evict(other, 1) end
  return (call("HGET", notes, "paused") or "") ~= ""
end

function op.hurry()
  local all = call("ZRANGE", delayed, 0, -1)
  call("DEL", delayed)
  enqueue(all)
end

function op.mark(keys) in_chunks("SADD", seen, keys) end

function op.set_note(key, value, only_if)
  if only_if and (call("HGET", notes, key) or "") ~= only_if then return false end
  write_note(key, value)
  return true
end

-- A setback is {state, reason, detail, is gap, payload, lane, rank, key, is page}.
function op.revive(most, forgets)
  local revived = 0
  for _ = 1, math.min(most, call("LLEN", failed)) do
    local s = cmsgpack.unpack(call("LPOP", failed))
    if not forgets then call("SREM", seen, s[8]) end -- a failed task has given up its key already
    revived = revived + add({{s[8], s[6], s[7], s[5], 0, false, ""}})
    count("discovered", -1)
    count("failed", -1)
    if s[4] then count("gaps", -1) end
    if s[9] then count("pages", -1) end
  end
  return revived
end

function op.drop(is_queue)
  local last_id = call("HGET", counts, "last id")
  call("UNLINK", unpack(KEYS))
  -- A task that is still running must not share its id with one that is published later.
  if is_queue and last_id then call("HSET", counts, "last id", last_id) end
end

-- The rest only read.

function op.drained() return call("EXISTS", waiting, delayed, parked, running) == 0 end

function op.counts() return {call("HGETALL", counts), call("HLEN", running)} end

function op.recall(key)
  local memo = field(memos, key)
  return memo and {cmsgpack.unpack(call("LINDEX", records, memo[1] - 1))[1], memo[2]}
end

function op.notes(after)
  local changed, found = call("ZRANGEBYSCORE", versions, "(" .. after, "+inf"), {}
  for i, key in ipairs(changed) do found[i] = {key, call("HGET", notes, key)} end
  return {tonumber(call("HGET", counts, "last version") or 0), found}
end

function op.nodes()
  local found = {}
  for i, other in ipairs(call("ZRANGEBYSCORE", nodes, now, "+inf")) do
    found[i] = {other, call("HGET", statuses, other) or ""}
  end
  return found
end

local stored_format = call("HGET", counts, "format")
if stored_format and tonumber(stored_format) ~= format then return redis.error_reply("FORMAT " .. stored_format) end
if must_exist and not stored_format then return redis.error_reply("VANISHED store") end
if not serial then return cmsgpack.pack(op[name](a, b, c) or false) end

local before = call("GET", reply)
if before and string.sub(before, 1, #serial) == serial then return string.sub(before, #serial + 1) end
-- A script cannot roll back, and a full Redis refuses only a script's first write. So work that
-- needs room opens with a write that can be refused, and work that frees room with one that cannot.
if not grows then call("DEL", reply)
elseif name ~= "add" or b then call("SET", reply, "", "EX", 900) end -- a plain add opens with one
local answer = cmsgpack.pack(op[name](a, b, c) or false)
if name == "drop" then return answer end
if not stored_format then call("HSET", counts, "format", format) end
for what, n in pairs(tally) do
  if n ~= 0 then call("HINCRBY", counts, what, n) end
end
if arrived then call("PUBLISH", lanes, node) end
call("SET", reply, serial .. answer, "EX", 900)
return answer
