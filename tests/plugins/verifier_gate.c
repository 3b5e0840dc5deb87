/* Keeps a verification waiting, after its snapshot, until a file exists. It compares nothing. */
#include <stdlib.h>
#include <trueup/verifier.h>
#include <unistd.h>

typedef struct gate {
    const char *file;
    const tu_host *host;
} gate;

static tu_status open_gate(const tu_host *host, const void *config, void **handle, tu_error *err)
{
    gate *g = tu_alloc(sizeof *g);
    (void)err;
    *g = (gate){((const gate *)config)->file, host};
    *handle = g;
    return TU_OK;
}

static tu_status verify(void *handle, tu_comparison *comparison, tu_error *err)
{
    const gate *g = handle;
    (void)comparison;
    while (access(g->file, F_OK) != 0)
        TU_TRY(tu_sleep(g->host, 20, err));
    return TU_OK;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_option options[] = {
        {"file", TU_OPT_PATH, TU_OPT_REQUIRED, .offset = offsetof(gate, file),
         .help = "What to wait for."},
        {0},
    };
    static const tu_verifier_ops ops = {.size = sizeof ops, .verify = verify};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,   .kind = TU_PLUGIN_VERIFIER,
        .name = "gate",     .open = open_gate,
        .close = free,      .ops = &ops,
        .options = options, .config_size = sizeof(gate),
    };
    return &plugin;
}
