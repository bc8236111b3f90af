/* What the fair order remembers of each user. Run times are not stored apart: history has them. */
#include "alloc/model/model.h"
#include "columns.h"
#include "store.h"

/* About what holding one card for a second adds to the average. A smaller change is not written,
 * which saves the commit a page. */
#define WORTH_WRITING 1e-6

enum { HISTORY_ROWS_READ = 2000 };

static const struct column account_columns[] = {
    COLUMN("uid", struct account, uid),
    COLUMN("since", struct account, past.at),
    COLUMN("average", struct account, past.average),
    COLUMN("owed", struct account, past.credit),
    COLUMN("distrusted_until", struct account, distrusted_until),
};

static const struct column run_columns[] = {
    COLUMN("uid", struct past_session, uid),
    COLUMN("request", struct past_session, request),
    COLUMN("granted", struct past_session, granted),
    COLUMN("ended", struct past_session, ended),
    COLUMN("reason", struct past_session, reason),
};

static const struct table accounts = {"accounts", account_columns, COUNT_OF(account_columns), true};
static const struct table runs = {"history", run_columns, COUNT_OF(run_columns), false};

static void put_account(struct store *store, struct account *account, struct past_use past)
{
    struct account row = {
        .uid = account->uid, .past = past, .distrusted_until = account->distrusted_until};
    table_put(&store->files->database, &accounts, &row);
    account->stored = past;
}

void store_keep_account(struct store *store, struct account *account, struct moment now)
{
    struct past_use past = account_past(store->host, account, now.boot);
    double known = average_after(account->stored.average, 0, now.boot - account->stored.at);
    if (past.average - known > WORTH_WRITING)
        put_account(store, account, past);
}

void store_put_accounts(struct store *store, struct moment now)
{
    for (struct account *account = LIST_FIRST(&store->host->account_list); account;
         account = LIST_NEXT(account, link))
        if (account->sessions > 0 || account->past.at > account->stored.at)
            put_account(store, account, account_past(store->host, account, now.boot));
}

void store_shift_accounts(struct store *store, int64_t shift)
{
    database_write(
        &store->files->database,
        "UPDATE accounts SET since = since + ?1, distrusted_until = distrusted_until + ?1",
        NUMBERS(shift));
    store->host->share_clock_at += shift;
    for (struct account *account = LIST_FIRST(&store->host->account_list); account;
         account = LIST_NEXT(account, link)) {
        account->past.at += shift;
        account->stored.at += shift;
        account->distrusted_until += shift;
    }
}

static int take_account(void *host, void *row)
{
    const struct account *stored = row;
    struct account *account = account_get(host, stored->uid);
    if (!account)
        return -ENOMEM;
    account->stored = stored->past;
    account->distrusted_until = stored->distrusted_until;
    return stored->past.average >= 0 && isfinite(stored->past.credit) ? 0 : -EPROTO;
}

static int take_run(void *host, void *row)
{
    const struct past_session *past = row;
    struct request request;
    if (!past->granted || !*past->request || !is_whole_run(end_reason_named(past->reason)) ||
        request_parse_stored(past->request, &request) < 0 || *request.start)
        return 0;
    struct account *account = account_get(host, past->uid);
    if (account)
        account_note_run(account, kind_of(&request), past->ended - past->granted);
    return account ? 0 : -ENOMEM;
}

/* Brings every account up to the last commit, with what its live claims add since it was written.
 */
int store_load_accounts(struct store *store)
{
    struct database *database = &store->files->database;
    struct host *host = store->host;
    int64_t last = host->share_clock_at = store->record.written.boot;
    int error = table_read(database, &accounts, "", NULL, &(struct account){0}, take_account, host);
    if (!error)
        error = table_read(database, &runs,
                           "WHERE number > (SELECT max(number) FROM history) - ? ORDER BY number",
                           NUMBERS(HISTORY_ROWS_READ), &(struct past_session){0}, take_run, host);
    for (struct account *account = LIST_FIRST(&host->account_list); account;
         account = LIST_NEXT(account, link)) {
        const struct past_use *stored = &account->stored;
        account->past = (struct past_use){
            last, average_after(stored->average, 0, last - stored->at), stored->credit};
    }
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        for (size_t i = 0; i < holder->claim_count && !session_is_filler(holder); i++)
            holder->account->past.average +=
                average_after(0, as_cards(holder->claims[i].cost),
                              last - MAX(holder->claims[i].since, holder->account->stored.at));
    return error;
}
