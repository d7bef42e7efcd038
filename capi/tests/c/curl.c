/* libcurl's easy interface, side by side: curl PORT CLIENTS. Prints the length of each body. */
#include "check.h"
#include <curl/curl.h>

static const char *port;

static void *fetch(void *index) {
    char path[16], url[64], *body;
    size_t length, step = snprintf(path, sizeof path, "/%02d", (int)(intptr_t)index);
    snprintf(url, sizeof url, "http://%s:%s%s", (intptr_t)index % 2 ? "localhost" : "127.0.0.1", port, path);
    FILE *sink = open_memstream(&body, &length);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, sink);
    CHECK(curl_easy_perform(curl) == CURLE_OK);
    curl_easy_cleanup(curl);
    fclose(sink);
    for (size_t at = 0; at < length; at += step) CHECK(memcmp(body + at, path, step) == 0);
    free(body);
    printf("%zu\n", length);
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 3 && curl_global_init(CURL_GLOBAL_DEFAULT) == 0);
    port = arguments[1];
    run_copies(fetch, atoi(arguments[2]));
    return 0;
}
