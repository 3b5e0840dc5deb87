/* Says whether a table is the same on both sides, by sums of its rows' hashes. */
#include "common/http/client.h"
#include "common/tally/tally.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { METHOD_STREAM, METHOD_PUSHDOWN };

typedef struct checksum_config {
    int method;
    bool tiers;
    int64_t tier1_threshold, tier2_threshold;
    const tu_node *skip_columns, *skip_tables;
    const char *flush_url, *resume_url;
    int64_t url_timeout;
} checksum_config;

#define AT(member) .offset = offsetof(checksum_config, member)

static const tu_option options[] = {
    {"method", TU_OPT_CHOICE, AT(method), .fallback = "stream",
     .choices = (const char *const[]){"stream", "pushdown", NULL},
     .help = "With stream, trueup reads and hashes the rows. With pushdown, each server does."},
    {"skip_columns", TU_OPT_NODE, AT(skip_columns),
     .help = "For each schema.table, a list of columns that are not compared."},
    {"skip_tables", TU_OPT_LIST, AT(skip_tables), .help = "Globs of tables that are not compared."},
    {"tiers", TU_OPT_BOOL, AT(tiers), .fallback = "false",
     .help = "Compare only part of large tables, according to the two thresholds."},
    {"tier1_threshold", TU_OPT_INT, AT(tier1_threshold), .fallback = "100000",
     .help = "With `tiers`, from this many rows on only keys are compared."},
    {"tier2_threshold", TU_OPT_INT, AT(tier2_threshold), .fallback = "10000000",
     .help = "With `tiers`, from this many rows on only the count and maxima are."},
    {"flush_url", TU_OPT_URL, AT(flush_url),
     .help = "For tables that another connector loads: the URL that is called first, to make that "
             "connector catch up and pause."},
    {"resume_url", TU_OPT_URL, AT(resume_url),
     .help = "The URL that is called at the end, whatever the outcome."},
    {"url_timeout", TU_OPT_DURATION, AT(url_timeout), .fallback = "5m", .min = 100,
     .help = "How long either URL may take to respond."},
    {0},
};

static tu_status validate(const void *settings, tu_error *err)
{
    const checksum_config *c = settings;
    const tu_node *skips = c->skip_columns;
    bool good = !skips || skips->kind == TU_NODE_MAP;
    for (size_t i = 0; good && skips && i < skips->count; i++) {
        const tu_node *list = skips->items[i];
        good = list->kind == TU_NODE_LIST;
        for (size_t j = 0; good && j < list->count; j++)
            good = list->items[j]->kind == TU_NODE_TEXT;
    }
    if (!good) {
        tu_error_fill(err, TU_E_INVALID, "\"skip_columns\" must map tables to lists of columns");
        return tu_error_hint(err, "Write {public.cache: [value]}.");
    }
    if (c->tier1_threshold > c->tier2_threshold)
        return tu_error_set(err, TU_E_INVALID, "\"tier1_threshold\" is above \"tier2_threshold\"");
    if ((c->flush_url && http_check_url(c->flush_url, err) != TU_OK) ||
        (c->resume_url && http_check_url(c->resume_url, err) != TU_OK))
        return tu_error_set(err, TU_E_INVALID,
                            "\"flush_url\" and \"resume_url\" must be HTTP URLs");
    return TU_OK;
}

static tu_status skip_columns(const checksum_config *config, tu_comparison *c, tu_error *err)
{
    const tu_node *list = NULL;
    for (size_t i = 0; config->skip_columns && i < config->skip_columns->count; i++)
        if (strcmp(config->skip_columns->items[i]->key, c->table) == 0)
            list = config->skip_columns->items[i];
    for (size_t i = 0; list && i < list->count; i++) {
        int column = tu_schema_find(c->schema, list->items[i]->text);
        if (column < 0 || tu_schema_is_key(c->schema, (size_t)column))
            return tu_error_set(err, TU_E_INVALID, "\"skip_columns\" names \"%s\", which is %s",
                                list->items[i]->text,
                                column < 0 ? "not one of its columns" : "in its key");
        c->leave_out(c, (size_t)column);
    }
    return TU_OK;
}

static void conclude(tu_comparison *c, const char *method, const tu_digest *digests, bool hashed)
{
    char checksums[TU_SIDES][17 * TU_DIGEST_WORDS];
    for (int side = 0; side < TU_SIDES; side++) {
        const uint64_t *w = digests[side].words;
        snprintf(checksums[side], sizeof checksums[side],
                 "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64, w[0], w[1], w[2], w[3]);
    }
    bool equal = memcmp(&digests[0], &digests[1], sizeof *digests) == 0;
    c->conclude(c, &(tu_conclusion){sizeof(tu_conclusion),
                                    equal ? TU_OUTCOME_EQUAL : TU_OUTCOME_DIFFERENT,
                                    method,
                                    {digests[0].rows, digests[1].rows},
                                    {hashed ? checksums[0] : NULL, hashed ? checksums[1] : NULL}});
}

static void note_fallback(tu_comparison *c, const tu_error *why)
{
    char *text = tu_format("compared by stream, not in the servers: %s", why->message);
    c->note(c, text);
    free(text);
}

static tu_status sum_rows(const checksum_config *config, tu_comparison *c, bool keys_only,
                          tu_error *err)
{
    if (config->method == METHOD_PUSHDOWN) {
        tu_digest digests[TU_SIDES];
        tu_status st = c->digest(c, TU_DIGEST_MD5, digests, err);
        if (st == TU_OK)
            conclude(c, keys_only ? "pushdown, tier 2: keys only" : "pushdown", digests, true);
        if (st != TU_E_UNABLE)
            return st;
        note_fallback(c, err);
    }
    return tally_table(c, keys_only ? "stream, tier 2: keys only" : "stream", 0, err);
}

static bool has_maximum(const tu_column *column)
{
    int id = column->type.id;
    return !column->type.array &&
           ((id >= TU_INT8 && id <= TU_UINT32) || id == TU_DATE || id >= TU_TIMESTAMP);
}

/* Compares the maxima of key columns and time columns, as many as a digest holds. */
static tu_status compare_maxima(tu_comparison *c, tu_error *err)
{
    tu_digest digests[TU_SIDES];
    for (size_t i = 0; i < c->schema->column_count;) {
        const tu_column *column = c->schema->columns[i];
        if (i < TU_DIGEST_WORDS && has_maximum(column) &&
            (tu_schema_is_key(c->schema, i) || column->type.id >= TU_DATE))
            i++;
        else
            c->leave_out(c, i);
    }
    tu_status st = c->digest(c, TU_DIGEST_MAXIMA, digests, err);
    if (st == TU_OK)
        conclude(c, "tier 3: count and maxima", digests, false);
    if (st != TU_E_UNABLE)
        return st;
    note_fallback(c, err);
    return tally_table(c, "stream, tier 3: only the columns of the maxima", 0, err);
}

static tu_status verify(void *handle, tu_comparison *c, tu_error *err)
{
    const checksum_config *config = ((tu_context *)handle)->config;
    for (size_t i = 0; config->skip_tables && i < config->skip_tables->count; i++) {
        const char *glob = config->skip_tables->items[i]->text;
        if (strcmp(glob, c->table) == 0 || fnmatch(glob, c->table, 0) == 0) {
            c->conclude(c,
                        &(tu_conclusion){sizeof(tu_conclusion), TU_OUTCOME_SKIPPED, "skip_tables"});
            return TU_OK;
        }
    }
    TU_TRY(skip_columns(config, c, err));
    if (config->tiers && c->row_estimate >= (uint64_t)config->tier2_threshold)
        return compare_maxima(c, err);
    /* Without a key, only the full row identifies a row. */
    bool keys_only = config->tiers && c->schema->key_count &&
                     c->row_estimate >= (uint64_t)config->tier1_threshold;
    for (size_t i = c->schema->column_count; keys_only && i-- > 0;)
        if (!tu_schema_is_key(c->schema, i))
            c->leave_out(c, i);
    return sum_rows(config, c, keys_only, err);
}

/* Some connectors take these calls only as GET. */
static tu_status call(const tu_context *self, const char *option, const char *url, tu_error *err)
{
    enum { NOT_FOUND = 404, NOT_ALLOWED = 405 };
    if (!url)
        return TU_OK;
    const checksum_config *config = self->config;
    http_server server = {.url = url, .timeout = config->url_timeout};
    http_client *client = http_new(self->host, &server);
    tu_buffer reply = {0};
    long status = 0;
    tu_status st =
        http_post(client, "", &(http_body){.encoding = HTTP_PLAIN}, &status, &reply, err);
    if (st == TU_OK && (status == NOT_FOUND || status == NOT_ALLOWED))
        st = http_post(client, "", NULL, &status, &reply, err);
    if (st == TU_OK && status / 100 != 2)
        st = tu_error_set(err, TU_E_FAILED, "the response has HTTP status %ld", status);
    tu_buffer_free(&reply);
    http_free(client);
    return st == TU_OK ? st : tu_error_wrap(err, "\"%s\"", option);
}

static tu_status hold(void *handle, tu_error *err)
{
    const checksum_config *config = ((tu_context *)handle)->config;
    return config->flush_url ? call(handle, "flush_url", config->flush_url, err) : TU_E_UNABLE;
}

static tu_status release(void *handle, tu_error *err)
{
    const checksum_config *config = ((tu_context *)handle)->config;
    return call(handle, "resume_url", config->resume_url, err);
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_verifier_ops ops = {
        .size = sizeof ops, .verify = verify, .hold = hold, .release = release};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_VERIFIER,
        .name = "checksum",
        .version = PACKAGE_VERSION,
        .summary = "whether a table is the same on both sides",
        .ops = &ops,
        .options = options,
        .config_size = sizeof(checksum_config),
        .validate = validate,
    };
    return &plugin;
}
