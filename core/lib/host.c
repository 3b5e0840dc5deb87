/* Convenience functions over the callback tables that the program provides to plugins. */
#include <time.h>
#include <trueup/plugin.h>

void tu_log(const tu_host *host, tu_log_level level, const char *format, ...)
{
    tu_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    host->log(host, level, tu_buffer_text(&text));
    tu_buffer_free(&text);
}

tu_status tu_sleep(const tu_host *host, int64_t milliseconds, tu_error *err)
{
    int64_t end = tu_clock_ms() + milliseconds;
    while (!host->cancelled(host)) {
        int64_t left = end - tu_clock_ms();
        if (left <= 0)
            return TU_OK;
        nanosleep(&(struct timespec){.tv_nsec = TU_MIN(left, 50) * 1000000}, NULL);
    }
    return tu_error_set(err, TU_E_CANCELLED, "cancelled");
}

void tu_report_add(tu_report *report, tu_finding finding, const char *remedy, const char *sql,
                   const char *format, ...)
{
    tu_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    report->add(report, finding, tu_buffer_text(&text), remedy && *remedy ? remedy : NULL, sql);
    tu_buffer_free(&text);
}
