-- The operations of a node that works on a store, or reads it. This goes on from redis_store.lua.
local running = KEYS[10]  -- hash: id -> node \0 ticket
local records = KEYS[11]  -- list of {body, repeats}
local memos = KEYS[12]    -- only stores of release 0.1.0 have it; it is named so that `drop` deletes it
local failed = KEYS[13]   -- list of setbacks that can be revived
local notes = KEYS[14]    -- hash
local versions = KEYS[15] -- sorted set of note names, by version
local nodes = KEYS[16]    -- sorted set of nodes, by the end of their lease
local statuses = KEYS[17] -- hash: node -> status
local tickers = KEYS[18]  -- hash: lane -> {last, paused until}
local seats = KEYS[19]    -- hash: lane -> {node: seats held}

local now = clock()

local function log(setback)
  call("RPUSH", setback[1] == "failed" and failed or skipped, cmsgpack.pack(setback))
end

local function requeue(tickets)
  local by_lane = {}
  for _, ticket in ipairs(tickets) do
    local lane = string.match(ticket, "^%Z*")
    by_lane[lane] = by_lane[lane] or {}
    table.insert(by_lane[lane], ticket)
  end
  for lane, its_tickets in pairs(by_lane) do enqueue(lane, its_tickets) end
end

-- The ticket with this many attempts, or its own if that is nil, and with these crashes added.
local function charged(ticket, attempts, crashes)
  local head, tried, crashed, tail = string.match(ticket, "^(%Z*%z%d+%z)(%d+)%z(%d+)(%z.*)$")
  return head .. (attempts or tried) .. "\0" .. (crashed + crashes) .. tail
end

local function requeue_jobs_of(owner, crashes)
  local held, prefix = call("HGETALL", running), owner .. "\0"
  for i = 1, #held, 2 do
    if string.sub(held[i + 1], 1, #prefix) == prefix then
      call("HDEL", running, held[i])
      requeue({charged(string.sub(held[i + 1], #prefix + 1), nil, crashes)})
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

function op.lanes(most)
  local due = call("ZRANGEBYSCORE", delayed, 0, now, "LIMIT", 0, 10000)
  in_chunks("ZREM", delayed, due)
  requeue(due)
  if call("EXISTS", waiting, delayed, running) == 0 then -- the next level may begin
    local level = call("LRANGE", parked, 0, -1)
    call("DEL", parked)
    requeue(level)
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

local function keep_record(record) -- {key, body, identities}
  local repeats = {}
  for i, identity in ipairs(record[3]) do
    if not is_new(identity) then repeats[#repeats + 1] = i - 1 end
  end
  count("items", #record[3] - #repeats)
  call("RPUSH", records, cmsgpack.pack({record[2], repeats}))
end

-- An outcome is {id, state, key, is page, {delay, attempts}, jobs, record, setback}. The answer says
-- of each whether it was dropped (0), kept (1), or skipped as a page that is stored already (2).
function op.settle(outcomes, new_notes, options)
  local same_page, forget_after, prefix, verdicts = options[1], options[2], node .. "\0", {}
  for i, o in ipairs(outcomes) do
    local held, state = call("HGET", running, o[1]), o[2]
    verdicts[i] = held and string.sub(held, 1, #prefix) == prefix and 1 or 0
    if verdicts[i] == 1 then
      call("HDEL", running, o[1])
      if o[5] then -- it goes back to the queue
        local delay, attempts = unpack(o[5])
        local ticket = charged(string.sub(held, #prefix + 1), attempts, 0)
        if delay > 0 then call("ZADD", delayed, now + delay, ticket) else requeue({ticket}) end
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
  requeue(all)
end

function op.unskip(positions, jobs)
  for _, position in ipairs(positions) do
    local setback = cmsgpack.unpack(call("LINDEX", skipped, position))
    if #setback > 0 then -- or else another node has been here first
      call("LSET", skipped, position, cmsgpack.pack({}))
      if setback[8] then call("SREM", seen, setback[8]) end
      count("skipped", -1)
      count("discovered", -1)
    end
  end
  add(jobs)
end

function op.has_work_outside(these)
  local function is_outside(ticket) return not these[string.match(ticket, "^%Z*")] end
  for _, group in ipairs({call("SMEMBERS", lanes), call("ZRANGE", delayed, 0, -1)}) do
    for _, entry in ipairs(group) do
      if is_outside(entry) then return true end
    end
  end
  local due, staying = {}, {}
  for _, ticket in ipairs(call("LRANGE", parked, 0, -1)) do
    table.insert(is_outside(ticket) and due or staying, ticket)
  end
  if #due == 0 then return false end
  call("DEL", parked)
  in_chunks("RPUSH", parked, staying)
  requeue(due)
  return true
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
    revived = revived + add({{s[6], s[7], 0, false, "", false, {s[8], s[5]}, false}})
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

function op.unexpired(keys)
  local found = {}
  for _, key in ipairs(keys) do
    local expires = tonumber(call("ZSCORE", expiring, key)) or math.huge
    if expires > now and call("SISMEMBER", seen, key) == 1 then found[#found + 1] = key end
  end
  return found
end

function op.drained() return call("EXISTS", waiting, delayed, parked, running) == 0 end

function op.counts() return {call("HGETALL", counts), call("HLEN", running)} end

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
