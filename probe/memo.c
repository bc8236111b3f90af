#include "memo.h"

#include "pci.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MEMO_AWAITED = -1 }; /* a kind without content */

/* Memos are never freed, and only `content` and `is_awaited` change. */
struct memo {
    struct memo *next;
    int kind;
    char pci[PCI_ADDRESS_SIZE];
    atomic_bool is_awaited;
    char content[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct memo *_Atomic memos;

static struct memo *find(int kind, const char *pci)
{
    struct memo *memo = memos;
    while (memo && (memo->kind != kind || strcmp(memo->pci, pci) != 0))
        memo = memo->next;
    return memo;
}

static struct memo *find_or_add(int kind, const char *pci, size_t size)
{
    struct memo *memo = find(kind, pci);
    if (memo || !(memo = calloc(1, sizeof(*memo) + size)))
        return memo;
    memo->next = memos;
    memo->kind = kind;
    SET_TEXT(memo->pci, pci);
    memos = memo;
    return memo;
}

bool memo_get(enum memo_kind kind, const char *pci, void *content, size_t size)
{
    pthread_mutex_lock(&lock);
    const struct memo *memo = find(kind, pci);
    if (memo)
        memcpy(content, memo->content, size);
    pthread_mutex_unlock(&lock);
    return memo;
}

int memo_put(enum memo_kind kind, const char *pci, const void *content, size_t size)
{
    pthread_mutex_lock(&lock);
    struct memo *memo = find_or_add(kind, pci, size);
    if (memo)
        memcpy(memo->content, content, size);
    pthread_mutex_unlock(&lock);
    return memo ? 0 : -ENOMEM;
}

void memo_await_waking(const char *pci, bool awaits)
{
    pthread_mutex_lock(&lock);
    struct memo *memo = find_or_add(MEMO_AWAITED, pci, 0);
    if (memo)
        memo->is_awaited = awaits;
    pthread_mutex_unlock(&lock);
}

uint64_t memo_count_wakings(void)
{
    static atomic_uint wakings;
    for (struct memo *memo = memos; memo; memo = memo->next)
        if (memo->is_awaited && !pci_is_asleep(&(struct sysfs){0}, memo->pci) &&
            atomic_exchange(&memo->is_awaited, false))
            wakings++;
    return wakings;
}
