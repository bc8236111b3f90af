#include "fdinfo.h"

#include "probe/sysfs/fields.h"

/* A line "drm-KIND-NAME: NUMBER [UNIT]". */
struct entry {
    char name[sizeof((struct engine_use){0}.name)];
    uint64_t number;
    const char *unit;
};

static bool parse_entry(const char *line, const char *key_start, struct entry *entry)
{
    if (!has_prefix(line, key_start))
        return false;
    const char *name = line + strlen(key_start);
    size_t length = strcspn(name, ":\n");
    if (name[length] != ':' || length >= sizeof(entry->name))
        return false;
    (void)snprintf(entry->name, sizeof(entry->name), "%.*s", (int)length, name);
    entry->unit = name + length + 1;
    return cursor_take_number(&entry->unit, 10, &entry->number);
}

static void add_memory(struct drm_usage *usage, const struct entry *entry)
{
    bool is_local = has_prefix(entry->name, "vram") || has_prefix(entry->name, "local");
    if (!is_local && !has_prefix(entry->name, "system") && strcmp(entry->name, "gtt") != 0)
        return;
    uint64_t unit = has_prefix(entry->unit, " KiB") ? 1024 : 1;
    if (has_prefix(entry->unit, " MiB"))
        unit = MIB;
    uint64_t *total = is_local ? &usage->local_memory : &usage->system_memory, bytes;
    if (!__builtin_mul_overflow(entry->number, unit, &bytes) &&
        !__builtin_add_overflow(bytes, *total == UNKNOWN_MEMORY ? 0 : *total, &bytes))
        *total = bytes;
}

const struct engine_use *drm_usage_engine(const struct drm_usage *usage, const char *name)
{
    for (size_t i = 0; i < usage->engine_count; i++)
        if (strcmp(usage->engines[i].name, name) == 0)
            return &usage->engines[i];
    return NULL;
}

static uint64_t engine_field(const char *text, const char *key_start, const char *name)
{
    char key[48];
    (void)snprintf(key, sizeof(key), "%s%s:", key_start, name);
    return field_number(text, key, 0);
}

static void add_engine(struct drm_usage *usage, const char *text, const struct entry *entry,
                       uint64_t elapsed)
{
    if (usage->engine_count == ENGINES_MAX || drm_usage_engine(usage, entry->name))
        return;
    uint64_t capacity = engine_field(text, "drm-engine-capacity-", entry->name);
    struct engine_use *engine = &usage->engines[usage->engine_count++];
    *engine = (struct engine_use){
        .busy = entry->number,
        .elapsed = elapsed,
        .capacity = (unsigned)MIN(MAX(capacity, 1), UINT16_MAX),
    };
    SET_TEXT(engine->name, entry->name);
}

static void parse_line(const char *text, const char *line, const char *memory_key,
                       struct drm_usage *usage)
{
    struct entry entry;
    if (parse_entry(line, memory_key, &entry)) {
        add_memory(usage, &entry);
    } else if (parse_entry(line, "drm-engine-", &entry) && has_prefix(entry.unit, " ns")) {
        add_engine(usage, text, &entry, 0);
    } else if (parse_entry(line, "drm-cycles-", &entry)) {
        uint64_t elapsed = engine_field(text, "drm-total-cycles-", entry.name);
        if (elapsed)
            add_engine(usage, text, &entry, elapsed);
    }
}

bool fdinfo_parse(const char *text, struct drm_usage *usage)
{
    *usage = (struct drm_usage){.local_memory = UNKNOWN_MEMORY, .system_memory = UNKNOWN_MEMORY};
    const char *client = field_find(text, "drm-client-id:");
    if (!field_find(text, "drm-driver:") || !cursor_take_number(&client, 10, &usage->client))
        return false;
    copy_first_line(usage->pci, sizeof(usage->pci), field_find(text, "drm-pdev:"));
    /* amdgpu may give the same bytes under an older key too. */
    const char *memory_key = strstr(text, "\ndrm-resident-") ? "drm-resident-" : "drm-memory-";
    for (const char *end = strchr(text, '\n'); end; end = strchr(end + 1, '\n'))
        parse_line(text, end + 1, memory_key, usage);
    return true;
}
