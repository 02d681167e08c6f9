; Shares a kernel's tiles among threads. It calls only CPython's portable thread layer and C11.
;
; A launch starts on the caller's thread, with the GIL held. A kernel's loops burn fuel, and call
; `tick` when they have none left. Only then does the caller release the GIL, recruit the pool and look for
; signals, so a short launch pays for none of that. One that is sure to be long also ticks at each claim.
; One launch at a time has the pool; others keep asking.

; block, bound (positions from here on are not wanted), record lock, record, record length, locks for merging, next tile
%Job = type { ptr, i64, i64, ptr, i64, [24 x i8], i64, [7 x i64] }
; job, tiles, chunk size, ticks in this chunk, is the caller, Python's thread state, has the pool, last signal check, raised,
; its number, the shares that it has found empty, wants no help
%Worker = type { ptr, i64, i64, i64, i1, ptr, i1, i64, i1, i64, i64, i1 }
; next tile, end, padding
%Share = type { i64, i64, [6 x i64] }
%Chunk = type { i64, i64, i64 }
; asleep, the lock that a thread sleeps on
%Bed = type { i64, ptr }

; Python sets these two, and in a forked child clears the pool.
@threads = global i64 1
@main_thread = global i64 0
; taken, job, epoch, workers inside the job, beds (the first is the caller's). Workers watch the epoch's cache line.
%Pool = type { [8 x i64], ptr, i64, [8 x i64], [1024 x %Bed] }
@pool = global %Pool zeroinitializer, align 64
; The pool's job, cut into one share for each thread, so that its data is still in that core's cache at the next launch.
; A thread that has finished its own takes from the others in turn. The caller goes through them in the order of the
; tiles, so all before a failure are run.
@shares = internal global [1024 x %Share] zeroinitializer, align 64

@_Py_NoneStruct = external global i8
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare i32 @PyErr_CheckSignals()
declare ptr @PyErr_NoMemory()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyEval_SaveThread()
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare ptr @PyThread_allocate_lock()
declare i64 @PyThread_get_thread_ident()
declare void @PyThread_release_lock(ptr)
declare i64 @PyThread_start_new_thread(ptr, ptr)
declare void @Py_IncRef(ptr)
declare i32 @timespec_get(ptr, i32)

; On x86 these save every register, so that a rare call of one puts no spills in a kernel's loop.
attributes #0 = { nounwind "no_caller_saved_registers" "target-features"="KEEPING_FEATURES" }

; A block starts with the kernel's address and the words in its longest record.
; Gives None, or the failure record as bytes, or null with an exception set.
define ptr @launch(ptr %block) {
  %job = alloca %Job, align 64
  %worker = alloca %Worker
  %words.at = getelementptr i64, ptr %block, i64 1
  %words = load i64, ptr %words.at, align 1
  %record = alloca i64, i64 %words
  %bound.at = getelementptr %Job, ptr %job, i64 0, i32 1
  %record.at = getelementptr %Job, ptr %job, i64 0, i32 3
  %length.at = getelementptr %Job, ptr %job, i64 0, i32 4
  %tiles.at = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %state.at = getelementptr %Worker, ptr %worker, i64 0, i32 5
  %raised.at = getelementptr %Worker, ptr %worker, i64 0, i32 8
  call void @llvm.memset.inline(ptr %job, i8 0, i64 72, i1 false)
  store ptr %block, ptr %job
  store i64 -1, ptr %bound.at
  store ptr %record, ptr %record.at
  call void @work(ptr %worker, ptr %job, i64 0)
  %state = load ptr, ptr %state.at
  %brief = icmp eq ptr %state, null
  br i1 %brief, label %done, label %return_to_python
return_to_python:
  call void @dismiss(ptr %worker)
  call void @PyEval_RestoreThread(ptr %state)
  br label %done
done:
  %raised = load i1, ptr %raised.at
  br i1 %raised, label %interrupted, label %uninterrupted
interrupted:
  ret ptr null
uninterrupted:
  %tiles = load i64, ptr %tiles.at
  %never_started = icmp eq i64 %tiles, 0
  br i1 %never_started, label %no_memory, label %ran
no_memory:
  %null = call ptr @PyErr_NoMemory()
  ret ptr %null
ran:
  %length = load i64, ptr %length.at
  %succeeded = icmp eq i64 %length, 0
  br i1 %succeeded, label %success, label %failure
success:
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  ret ptr @_Py_NoneStruct
failure:
  %bytes = call ptr @PyBytes_FromStringAndSize(ptr %record, i64 %length)
  ret ptr %bytes
}

define internal void @work(ptr %worker, ptr %job, i64 %number) {
  %is_caller = icmp eq i64 %number, 0
  %number.at = getelementptr %Worker, ptr %worker, i64 0, i32 9
  %is_caller.at = getelementptr %Worker, ptr %worker, i64 0, i32 4
  store %Worker zeroinitializer, ptr %worker
  store ptr %job, ptr %worker
  store i1 %is_caller, ptr %is_caller.at
  store i64 %number, ptr %number.at
  %block = load ptr, ptr %job
  %kernel = load ptr, ptr %block, align 1
  call void %kernel(ptr %worker, ptr %block)
  ret void
}

; The next chunk of tiles, as its start, its end and the job's bound; it is empty when nothing is left or wanted.
; Chunks double until they last for a tick or two, and shrink towards the end of a share so that threads finish together.
; A launch of more than `few` tiles is sure to be long.
define %Chunk @parallelgpu_claim(ptr %worker, i64 %tiles, i64 %few, i64 %least, i64 %most) {
entry:
  %job = load ptr, ptr %worker
  %tiles.at = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %size.at = getelementptr %Worker, ptr %worker, i64 0, i32 2
  %ticks.at = getelementptr %Worker, ptr %worker, i64 0, i32 3
  %has_pool.at = getelementptr %Worker, ptr %worker, i64 0, i32 6
  %number.at = getelementptr %Worker, ptr %worker, i64 0, i32 9
  %emptied.at = getelementptr %Worker, ptr %worker, i64 0, i32 10
  %whole.at = getelementptr %Job, ptr %job, i64 0, i32 6
  %bound.at = getelementptr %Job, ptr %job, i64 0, i32 1
  store i64 %tiles, ptr %tiles.at
  %many = icmp ugt i64 %tiles, %few
  br i1 %many, label %tick, label %begin
tick:
  call i64 @parallelgpu_tick(ptr %worker)
  br label %begin
begin:
  %has_pool = load i1, ptr %has_pool.at
  %number = load i64, ptr %number.at
  %in_pool = icmp ne i64 %number, 0
  %shared = or i1 %has_pool, %in_pool
  %threads = load i64, ptr @threads
  %shares = select i1 %shared, i64 %threads, i64 1
  %bound = load atomic i64, ptr %bound.at monotonic, align 8
  %none = insertvalue %Chunk zeroinitializer, i64 %bound, 2
  %stopped = icmp eq i64 %bound, 0
  br i1 %stopped, label %nothing, label %choose
choose:
  %emptied = load i64, ptr %emptied.at
  %finished = icmp uge i64 %emptied, %shares
  br i1 %finished, label %nothing, label %look
nothing:
  ret %Chunk %none
look:
  %turn = add i64 %number, %emptied
  %position = urem i64 %turn, %shares
  %share.at = getelementptr %Share, ptr @shares, i64 %position
  %limit.at = getelementptr %Share, ptr %share.at, i64 0, i32 1
  %next.at = select i1 %shared, ptr %share.at, ptr %whole.at
  %limit.from = select i1 %shared, ptr %limit.at, ptr %tiles.at
  %limit = load i64, ptr %limit.from
  %next = load atomic i64, ptr %next.at monotonic, align 8
  %empty = icmp uge i64 %next, %limit
  br i1 %empty, label %move_on, label %something
move_on:
  %more = add i64 %emptied, 1
  store i64 %more, ptr %emptied.at
  br label %choose
something:
  %last = load i64, ptr %size.at
  %ticks = load i64, ptr %ticks.at
  %quadrupled = shl i64 %last, 2
  %slowness = call i64 @llvm.umax(i64 %ticks, i64 2)
  %paced = udiv i64 %quadrupled, %slowness
  %left = sub i64 %limit, %next
  %parts = shl i64 %threads, 1
  %ways = select i1 %shared, i64 3, i64 %parts
  %part = udiv i64 %left, %ways
  %fair = call i64 @llvm.umin(i64 %paced, i64 %part)
  %capped = call i64 @llvm.umin(i64 %fair, i64 %most)
  %size = call i64 @llvm.umax(i64 %capped, i64 %least)
  %start = atomicrmw add ptr %next.at, i64 %size monotonic
  %overtaken = icmp uge i64 %start, %limit
  br i1 %overtaken, label %move_on, label %claimed
claimed:
  store i64 %size, ptr %size.at
  store i64 0, ptr %ticks.at
  %beyond = add i64 %start, %size
  %end = call i64 @llvm.umin(i64 %beyond, i64 %limit)
  %half = insertvalue %Chunk %none, i64 %start, 0
  %chunk = insertvalue %Chunk %half, i64 %end, 1
  ret %Chunk %chunk
}

; A kernel that copies bytes. Its block goes on with their number, their address and that of the copy.
define void @copy(ptr %worker, ptr %block) {
entry:
  %size.at = getelementptr i64, ptr %block, i64 2
  %from.at = getelementptr i64, ptr %block, i64 3
  %to.at = getelementptr i64, ptr %block, i64 4
  %size = load i64, ptr %size.at, align 1
  %from = load ptr, ptr %from.at, align 1
  %to = load ptr, ptr %to.at, align 1
  br label %claim
claim:
  %chunk = call %Chunk @parallelgpu_claim(ptr %worker, i64 %size, i64 0, i64 u0x40000, i64 u0x1000000)
  %start = extractvalue %Chunk %chunk, 0
  %end = extractvalue %Chunk %chunk, 1
  %some = icmp ult i64 %start, %end
  br i1 %some, label %move, label %done
move:
  %source = getelementptr i8, ptr %from, i64 %start
  %target = getelementptr i8, ptr %to, i64 %start
  %length = sub i64 %end, %start
  call void @llvm.memcpy(ptr %target, ptr %source, i64 %length, i1 false)
  br label %claim
done:
  ret void
}

; Keeps a failure record if its rank is the lowest so far.
define void @parallelgpu_report(ptr %worker, ptr %record, i64 %length) #0 {
entry:
  %job = load ptr, ptr %worker
  %bound.at = getelementptr %Job, ptr %job, i64 0, i32 1
  %lock.at = getelementptr %Job, ptr %job, i64 0, i32 2
  %kept.at = getelementptr %Job, ptr %job, i64 0, i32 3
  %length.at = getelementptr %Job, ptr %job, i64 0, i32 4
  %rank = load i64, ptr %record
  br label %lock
lock:
  %busy = atomicrmw xchg ptr %lock.at, i64 1 acquire
  %locked = icmp eq i64 %busy, 0
  br i1 %locked, label %compare, label %lock
compare:
  %bound = atomicrmw umin ptr %bound.at, i64 %rank monotonic
  %lowest = icmp ule i64 %rank, %bound
  br i1 %lowest, label %keep, label %unlock
keep:
  %kept = load ptr, ptr %kept.at
  call void @llvm.memcpy(ptr %kept, ptr %record, i64 %length, i1 false)
  store i64 %length, ptr %length.at
  br label %unlock
unlock:
  store atomic i64 0, ptr %lock.at release, align 8
  ret void
}

; Takes the job's lock for a number. The kernel releases it by storing 0 at the address that this gives.
define ptr @parallelgpu_lock(ptr %worker, i64 %number) {
entry:
  %job = load ptr, ptr %worker
  %which = urem i64 %number, 24
  %lock.at = getelementptr %Job, ptr %job, i64 0, i32 5, i64 %which
  br label %lock
lock:
  %busy = atomicrmw xchg ptr %lock.at, i8 1 acquire
  %locked = icmp eq i8 %busy, 0
  br i1 %locked, label %done, label %lock
done:
  ret ptr %lock.at
}

; Called before the first claim, this keeps the whole job on the caller's thread.
define void @parallelgpu_go_alone(ptr %worker) {
  %alone.at = getelementptr %Worker, ptr %worker, i64 0, i32 11
  store i1 true, ptr %alone.at
  ret void
}

; Gives the job's bound.
define i64 @parallelgpu_tick(ptr %worker) #0 {
  %job = load ptr, ptr %worker
  %bound.at = getelementptr %Job, ptr %job, i64 0, i32 1
  %ticks.at = getelementptr %Worker, ptr %worker, i64 0, i32 3
  %is_caller.at = getelementptr %Worker, ptr %worker, i64 0, i32 4
  %state.at = getelementptr %Worker, ptr %worker, i64 0, i32 5
  %checked.at = getelementptr %Worker, ptr %worker, i64 0, i32 7
  %ticks = load i64, ptr %ticks.at
  %more = add i64 %ticks, 1
  store i64 %more, ptr %ticks.at
  %is_caller = load i1, ptr %is_caller.at
  br i1 %is_caller, label %caller, label %done
caller:
  call void @recruit(ptr %worker)
  %state = load ptr, ptr %state.at
  %first = icmp eq ptr %state, null
  br i1 %first, label %leave_python, label %listen
leave_python:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %state.at
  %now = call i64 @nanoseconds()
  store i64 %now, ptr %checked.at
  br label %done
listen:
  call void @check_signals(ptr %worker)
  br label %done
done:
  %bound = load atomic i64, ptr %bound.at monotonic, align 8
  ret i64 %bound
}

; Runs Python's signal handlers every 50 ms, and stops the job if one raises.
define internal void @check_signals(ptr %worker) {
  %state.at = getelementptr %Worker, ptr %worker, i64 0, i32 5
  %checked.at = getelementptr %Worker, ptr %worker, i64 0, i32 7
  %raised.at = getelementptr %Worker, ptr %worker, i64 0, i32 8
  %now = call i64 @nanoseconds()
  %checked = load i64, ptr %checked.at
  %since = sub i64 %now, %checked
  %due = icmp ugt i64 %since, 50000000
  br i1 %due, label %consider, label %done
consider:
  store i64 %now, ptr %checked.at
  %thread = call i64 @PyThread_get_thread_ident()
  %main = load i64, ptr @main_thread
  %other = icmp ne i64 %thread, %main
  %raised = load i1, ptr %raised.at
  %pointless = or i1 %other, %raised
  br i1 %pointless, label %done, label %check
check:
  %state = load ptr, ptr %state.at
  call void @PyEval_RestoreThread(ptr %state)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %quiet = icmp eq i32 %status, 0
  br i1 %quiet, label %done, label %stop
stop:
  store i1 true, ptr %raised.at
  %job = load ptr, ptr %worker
  %bound.at = getelementptr %Job, ptr %job, i64 0, i32 1
  store atomic i64 0, ptr %bound.at monotonic, align 8
  br label %done
done:
  ret void
}

; Offers the job to the pool, if tiles are left and no launch has it.
define internal void @recruit(ptr %worker) {
  %job = load ptr, ptr %worker
  %next.at = getelementptr %Job, ptr %job, i64 0, i32 6
  %tiles.at = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %has_pool.at = getelementptr %Worker, ptr %worker, i64 0, i32 6
  %next = load atomic i64, ptr %next.at monotonic, align 8
  %tiles = load i64, ptr %tiles.at
  %finished = icmp uge i64 %next, %tiles
  %has_pool = load i1, ptr %has_pool.at
  %alone.at = getelementptr %Worker, ptr %worker, i64 0, i32 11
  %alone = load i1, ptr %alone.at
  %settled = or i1 %has_pool, %alone
  %needless = or i1 %finished, %settled
  br i1 %needless, label %done, label %ask
ask:
  %taken = atomicrmw xchg ptr @pool, i64 1 acquire
  %free = icmp eq i64 %taken, 0
  br i1 %free, label %offer, label %done
offer:
  store i1 true, ptr %has_pool.at
  call void @cut(i64 %next, i64 %tiles)
  store atomic ptr %job, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 1) release, align 8
  atomicrmw add ptr getelementptr (%Pool, ptr @pool, i64 0, i32 2), i64 1 seq_cst
  call void @enlist(i64 1)
  br label %done
done:
  ret void
}

; Cuts the tiles into shares, less those before `next`.
define internal void @cut(i64 %next, i64 %tiles) {
entry:
  %threads = load i64, ptr @threads
  %even = udiv i64 %tiles, %threads
  %extra = urem i64 %tiles, %threads
  br label %share
share:
  %number = phi i64 [ 0, %entry ], [ %following, %share ]
  %first = phi i64 [ 0, %entry ], [ %end, %share ]
  %longer = icmp ult i64 %number, %extra
  %bonus = zext i1 %longer to i64
  %length = add i64 %even, %bonus
  %end = add i64 %first, %length
  %start = call i64 @llvm.umax(i64 %first, i64 %next)
  %next.at = getelementptr %Share, ptr @shares, i64 %number
  %end.at = getelementptr %Share, ptr %next.at, i64 0, i32 1
  store i64 %start, ptr %next.at
  store i64 %end, ptr %end.at
  %following = add i64 %number, 1
  %finished = icmp eq i64 %following, %threads
  br i1 %finished, label %done, label %share
done:
  ret void
}

; Withdraws the job, and waits for the workers that have joined it. One that wakes late delays nothing.
define internal void @dismiss(ptr %worker) {
entry:
  %has_pool.at = getelementptr %Worker, ptr %worker, i64 0, i32 6
  %inside.at = getelementptr %Pool, ptr @pool, i64 0, i32 3
  %has_pool = load i1, ptr %has_pool.at
  br i1 %has_pool, label %withdraw, label %done
withdraw:
  store atomic ptr null, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 1) seq_cst, align 8
  br label %look
look:
  %inside = load atomic i64, ptr %inside.at seq_cst, align 8
  %alone = icmp eq i64 %inside, 0
  br i1 %alone, label %release, label %wait
wait:
  call void @wait(i64 0, ptr %inside.at, i64 %inside, i64 50000)
  call void @check_signals(ptr %worker)
  br label %look
release:
  store atomic i64 0, ptr @pool release, align 8
  br label %done
done:
  ret void
}

; A worker's life. Each wakes two more, so the caller pays for one wake-up only.
define internal void @serve(ptr %argument) {
entry:
  %worker = alloca %Worker
  %number = ptrtoint ptr %argument to i64
  %left = shl i64 %number, 1
  %right = add i64 %left, 1
  %epoch.at = getelementptr %Pool, ptr @pool, i64 0, i32 2
  %inside.at = getelementptr %Pool, ptr @pool, i64 0, i32 3
  br label %look
look:
  %epoch = load atomic i64, ptr %epoch.at seq_cst, align 8
  call void @enlist(i64 %left)
  call void @enlist(i64 %right)
  atomicrmw add ptr %inside.at, i64 1 seq_cst
  %job = load atomic ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 1) seq_cst, align 8
  %withdrawn = icmp eq ptr %job, null
  br i1 %withdrawn, label %leave, label %join
join:
  call void @work(ptr %worker, ptr %job, i64 %number)
  br label %leave
leave:
  %inside = atomicrmw sub ptr %inside.at, i64 1 seq_cst
  %last = icmp eq i64 %inside, 1
  br i1 %last, label %tell_caller, label %rest
tell_caller:
  call void @wake(i64 0)
  br label %rest
rest:
  call void @wait(i64 %number, ptr %epoch.at, i64 %epoch, i64 -1)
  br label %look
}

; Wakes a worker, or starts it. Only its parent in the tree calls this. The job runs without one that cannot start.
define internal void @enlist(i64 %number) {
  %threads = load i64, ptr @threads
  %exists = icmp ult i64 %number, %threads
  br i1 %exists, label %find, label %done
find:
  %new = call i1 @make_bed(i64 %number)
  br i1 %new, label %start, label %wake
start:
  %argument = inttoptr i64 %number to ptr
  call i64 @PyThread_start_new_thread(ptr @serve, ptr %argument)
  br label %done
wake:
  call void @wake(i64 %number)
  br label %done
done:
  ret void
}

; Gives a bed its lock, held, and tells whether it had none.
define internal i1 @make_bed(i64 %number) {
  %lock.at = getelementptr %Pool, ptr @pool, i64 0, i32 4, i64 %number, i32 1
  %old = load ptr, ptr %lock.at
  %missing = icmp eq ptr %old, null
  br i1 %missing, label %make, label %done
make:
  %lock = call ptr @PyThread_allocate_lock()
  call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 0, i32 0)
  store ptr %lock, ptr %lock.at
  br label %done
done:
  ret i1 %missing
}

; Returns when a word has changed, or after a timeout in microseconds (-1 for none). Spins for 200 us, then sleeps.
define internal void @wait(i64 %number, ptr %word, i64 %old, i64 %timeout) {
entry:
  %asleep.at = getelementptr %Pool, ptr @pool, i64 0, i32 4, i64 %number, i32 0
  %lock.at = getelementptr %Pool, ptr @pool, i64 0, i32 4, i64 %number, i32 1
  %start = call i64 @nanoseconds()
  br label %spin
spin:
  %seen = load atomic i64, ptr %word monotonic, align 8
  %same = icmp eq i64 %seen, %old
  br i1 %same, label %time, label %done
time:
  %now = call i64 @nanoseconds()
  %spent = sub i64 %now, %start
  %patient = icmp ult i64 %spent, 200000
  br i1 %patient, label %spin, label %lie_down
lie_down:
  call i1 @make_bed(i64 %number)
  %lock = load ptr, ptr %lock.at
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %latest = load atomic i64, ptr %word seq_cst, align 8
  %still = icmp eq i64 %latest, %old
  br i1 %still, label %sleep, label %get_up
sleep:
  %status = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 %timeout, i32 0)
  %woken = icmp eq i32 %status, 1
  br i1 %woken, label %done, label %get_up
get_up:
  %asleep = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %wake_on_its_way = icmp eq i64 %asleep, 0
  br i1 %wake_on_its_way, label %absorb, label %done
absorb:
  call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 -1, i32 0)
  br label %done
done:
  ret void
}

define internal void @wake(i64 %number) {
  %asleep.at = getelementptr %Pool, ptr @pool, i64 0, i32 4, i64 %number, i32 0
  %lock.at = getelementptr %Pool, ptr @pool, i64 0, i32 4, i64 %number, i32 1
  %seen = load atomic i64, ptr %asleep.at seq_cst, align 8
  %busy = icmp eq i64 %seen, 0
  br i1 %busy, label %done, label %rouse
rouse:
  %asleep = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %awake = icmp eq i64 %asleep, 0
  br i1 %awake, label %done, label %release
release:
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}

define internal i64 @nanoseconds() {
  %time = alloca [2 x i64]
  call i32 @timespec_get(ptr %time, i32 1)
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}
