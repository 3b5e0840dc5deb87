#include "conform/spy.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

static tu_sink_ops real;
static _Atomic injected_fault due;
static bool is_atomic;
static struct rlimit usual_limit;
static atomic_bool *saw_disk_full;
static _Thread_local bool has_rows, disk_is_full;
static _Thread_local volatile sig_atomic_t was_refused;

static void on_refusal(int number)
{
    (void)number;
    was_refused = true;
}

static bool happens(injected_fault m)
{
    return atomic_compare_exchange_strong(&due, &m, FAULT_NONE);
}

static void fill_disk(void)
{
    disk_is_full = true;
    was_refused = false;
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = on_refusal}, NULL);
    getrlimit(RLIMIT_FSIZE, &usual_limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual_limit.rlim_max});
}

/* However the sink has reacted, the rows are sent again: at once, or in the next run. */
static tu_status free_disk(tu_status st)
{
    if (st == TU_OK && was_refused)
        trial_fail("a write to a file failed, and yet `write` and `commit` gave TU_OK");
    if (st == TU_OK && fflush(NULL) != 0)
        trial_fail("`commit` gave TU_OK while rows were still in the buffer of a FILE");
    *saw_disk_full = st != TU_OK;
    setrlimit(RLIMIT_FSIZE, &usual_limit);
    disk_is_full = false;
    if (st != TU_OK && st != TU_E_RETRY)
        trial_die();
    return st;
}

static tu_status begin(void *self, tu_error *err)
{
    has_rows = false;
    return real.begin ? TRIAL_CALL("begin", err, real.begin(self, err)) : TU_OK;
}

static tu_status write_batch(void *self, const tu_target *to, const tu_batch *batch, tu_error *err)
{
    loan *l = loan_new("a batch");
    const tu_batch *lent = loan_batch(l, batch);
    has_rows = true;
    if (happens(FAULT_DISK_FULL))
        fill_disk();
    tu_status st = TRIAL_CALL("write", err, real.write(self, to, lent, err));
    loan_end(l);
    return st != TU_OK && disk_is_full ? free_disk(st) : st;
}

static tu_status commit(void *self, const tu_record *records, size_t count, tu_error *err)
{
    if (has_rows && happens(FAULT_KILL_IN_EPOCH))
        trial_die();
    if (has_rows && (happens(FAULT_ABORT) || (is_atomic && happens(FAULT_LOST_REPLY))))
        return tu_error_set(err, TU_E_RETRY, "the check aborts the epoch on purpose");
    loan *l = loan_new("the records");
    const tu_record *lent = loan_records(l, records, count);
    tu_status st = TRIAL_CALL("commit", err, real.commit(self, lent, count, err));
    loan_end(l);
    if (st == TU_OK && has_rows && happens(FAULT_LOST_REPLY))
        return tu_error_set(err, TU_E_RETRY, "the check loses the commit's response on purpose");
    return disk_is_full ? free_disk(st) : st;
}

/* Within an epoch, this call also sends the epoch's rows, so it can hit the full disk. */
static tu_status newest_record(void *self, uint64_t expected, uint64_t *sequence, tu_error *err)
{
    tu_status st =
        TRIAL_CALL("newest_record", err, real.newest_record(self, expected, sequence, err));
    return st != TU_OK && disk_is_full ? free_disk(st) : st;
}

static void abort_epoch(void *self)
{
    trial_enter("abort", NULL);
    real.abort(self);
    trial_leave(TU_OK, NULL);
}

static tu_status apply(void *self, const tu_target *to, const tu_change *change, tu_error *err)
{
    loan *l = loan_new("a change");
    const tu_change *lent = loan_bytes(l, change, sizeof *change);
    tu_status st = TRIAL_CALL("apply", err, real.apply(self, to, lent, err));
    if (st == TU_OK && TRIAL_CALL("apply", err, real.apply(self, to, lent, err)) != TU_OK &&
        err->status != TU_E_RETRY)
        trial_fail("`apply` fails when a change is replayed, as it does after a crash: %s",
                   err->message);
    loan_end(l);
    return st == TU_OK ? err->status : st;
}

static tu_status inspect(void *self, const tu_target *to, bool rows, tu_target_facts *facts,
                         tu_error *err)
{
    return TRIAL_CALL("inspect", err, real.inspect(self, to, rows, facts, err));
}

static tu_status bind_target(void *self, const tu_target *to, tu_schema **stored, tu_error *err)
{
    const tu_schema *given = to->schema;
    TU_TRY(TRIAL_CALL("bind", err, real.bind(self, to, stored, err)));
    if (*stored)
        schema_validate(*stored, "bind");
    for (size_t i = 0; *stored && i < given->column_count; i++)
        if (tu_schema_find_id(*stored, given->columns[i]->id) < 0)
            trial_fail("`bind` left out the column \"%s\", or changed its id",
                       given->columns[i]->name);
    return TU_OK;
}

static tu_status load_state(void *self, tu_records *records, tu_error *err)
{
    return TRIAL_CALL("load_state", err, real.load_state(self, records, err));
}

const plugin *spy_on(const plugin *sink, injected_fault m, bool atomic)
{
    static plugin spy;
    real = sink->sink;
    due = m;
    is_atomic = atomic;
    spy = *sink;
    spy.sink.begin = begin;
    spy.sink.write = write_batch;
    spy.sink.commit = commit;
    spy.sink.newest_record = real.newest_record ? newest_record : NULL;
    spy.sink.abort = real.abort ? abort_epoch : NULL;
    spy.sink.apply = real.apply ? apply : NULL;
    spy.sink.inspect = real.inspect ? inspect : NULL;
    spy.sink.bind = real.bind ? bind_target : NULL;
    spy.sink.load_state = real.load_state ? load_state : NULL;
    return &spy;
}

const atomic_bool *spy_watch_disk(void)
{
    saw_disk_full = mmap(NULL, sizeof *saw_disk_full, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (saw_disk_full == MAP_FAILED)
        trial_fail("no memory is left");
    return saw_disk_full;
}
