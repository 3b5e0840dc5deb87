/* The step `http METHOD URL [-H HEADER]... [BODY]`. PORT in the text is the control API's, and a
 * body of *N is N spaces. It gives the status, and then the reply. */
#include <curl/curl.h>
#include <stdlib.h>

#include "runner/steps.h"
#include "support/process.h"
#include "support/reply.h"

const char *step_http(const char *text)
{
    CURL *curl = curl_easy_init();
    struct curl_slist *headers = NULL;
    tu_buffer reply = {0};
    long status = 0;
    text = text_replace_all(text, "PORT", textf("%s", getenv("CONTROL_PORT")));
    const char *method = script_word(&text);
    curl_easy_setopt(curl, CURLOPT_URL, script_word(&text));
    while (strncmp(text, "-H ", 3) == 0) {
        script_word(&text);
        headers = curl_slist_append(headers, script_word(&text));
    }
    if (strcmp(method, "POST") == 0)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
                         *text == '*' ? textf("%*s", (int)strtol(text + 1, NULL, 10), "") : text);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CAINFO, scratch("clickhouse.crt"));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, reply_append);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)patience_ms());
    curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    const char *answer = textf("status %ld\n%s", status, tu_buffer_text(&reply));
    tu_buffer_free(&reply);
    curl_slist_free_all(headers);
    curl_easy_cleanup(curl);
    return answer;
}
