/* `trueup import`: a configuration from another connector's. */
#include "import/import.h"
#include "cli/cli.h"

#include <errno.h>
#include <stdlib.h>

int command_import(const call *c)
{
    import_file *files = tu_alloc(c->count * sizeof *files);
    tu_buffer yaml = {0}, report = {0};
    tu_error err = {0};
    tu_status st = TU_OK;
    for (size_t i = 0; i < c->count && st == TU_OK; i++) {
        const char *name = c->words[i];
        tu_buffer contents = {0};
        if (!tu_buffer_add_file(&contents, strcmp(name, "-") == 0 ? "/dev/stdin" : name))
            st = tu_error_set(&err, TU_E_INVALID, "cannot read %s: %s", name, strerror(errno));
        size_t size = contents.size;
        files[i] = (import_file){name, {tu_buffer_take(&contents), size}};
    }
    if (st == TU_OK)
        st = import_convert(files, c->count, &yaml, &report, &err);
    if (st == TU_OK) {
        fputs(tu_buffer_text(&yaml), stdout);
        fflush(stdout);
        char *lines = tu_buffer_take(&report);
        for (char *rest = lines; rest && *rest;)
            cli_print_line(stderr, "", strsep(&rest, "\n"));
        free(lines);
    }
    for (size_t i = 0; i < c->count; i++)
        free((char *)files[i].contents.data);
    free(files);
    tu_buffer_free(&yaml);
    tu_buffer_free(&report);
    return cli_exit_status(
        ferror(stdout) ? tu_error_set(&err, TU_E_FAILED, "cannot write the result") : st, &err);
}
