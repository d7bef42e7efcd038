/* libpq connections that sleep in the server side by side: libpq CONNECTION CLIENTS.
 * Prints the seconds from the first query to the last answer. */
#include "check.h"
#include <libpq-fe.h>

static const char *connection;
static PGconn **sessions;

static void *open_session(void *index) {
    PGconn *session = sessions[(intptr_t)index] = PQconnectdb(connection);
    if (PQstatus(session) != CONNECTION_OK) fputs(PQerrorMessage(session), stderr);
    CHECK(PQstatus(session) == CONNECTION_OK);
    return NULL;
}

static int clients, sent;

static void *query(void *index) {
    sent++;
    PGresult *result = PQexec(sessions[(intptr_t)index], "select 42, pg_sleep(1)");
    CHECK(PQresultStatus(result) == PGRES_TUPLES_OK && strcmp(PQgetvalue(result, 0, 0), "42") == 0);
    /* No answer came before every query had been sent. */
    CHECK(sent == clients);
    PQclear(result);
    PQfinish(sessions[(intptr_t)index]);
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    connection = arguments[1], clients = atoi(arguments[2]);
    sessions = calloc(clients, sizeof *sessions);
    run_copies(open_session, clients);
    double began = seconds_on(CLOCK_MONOTONIC);
    run_copies(query, clients);
    printf("%.3f\n", seconds_on(CLOCK_MONOTONIC) - began);
    return 0;
}
