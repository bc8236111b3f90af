/* Every parser of text from /sys, /proc, the id databases and ldconfig, on the same input. */
#include "fuzz.h"
#include "probe/amd/amd.h"
#include "probe/drm/fdinfo.h"
#include "probe/internal.h"
#include "probe/libraries/libraries.h"
#include "probe/nvidia/nvidia.h"
#include "probe/proc/proc.h"

#include <errno.h>
#include <math.h>

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

static void check_pci(const char *text)
{
    char formatted[PCI_ADDRESS_SIZE];
    pci_address address = pci_address_parse(text);
    if (address != PCI_NO_ADDRESS)
        assert(pci_address_parse(pci_address_format(address, formatted)) == address);
    assert(pci_route_parse(text).count <= PCI_BRIDGES_MAX);
    (void)render_minor_parse(text);
}

static void check_amd(const char *text)
{
    (void)kfd_properties_parse(text);
    (void)kfd_link_parse(text, &(struct peer){0});
    (void)kfd_bank_parse(text);
    double megahertz = amd_clock_table_parse(text);
    assert(isnan(megahertz) || (isfinite(megahertz) && megahertz >= 0));
}

static void check_nvidia(const char *text)
{
    struct nvidia_information card = nvidia_information_parse(text);
    assert(IS_TERMINATED(card.model) && is_printable(card.model) && card.minor >= -1);
    assert(!*card.uuid || nvidia_is_uuid(card.uuid, "GPU-"));
}

static void check_names(const char *text)
{
    char name[32];
    copy_first_line(name, sizeof(name), amdgpu_ids_match(text, 0x744c, 0xc8));
    assert(is_printable(name));
    model_from_pci_name(name, sizeof(name), "Intel", text);
    assert(IS_TERMINATED(name));
    char path[LIBRARY_PATH_SIZE];
    bool found = library_find_listed(text, "libcuda.so", path);
    assert(found == (*path != '\0'));
}

static void check_process(const char *text)
{
    struct thread_status status;
    struct group_list list = {0};
    int error = thread_status_parse(text, &status, &list);
    assert(error ? (error == -EBADMSG || error == -ESRCH) && !list.ids
                 : status.pid > 0 && status.parent >= 0);
    free(list.ids);
    error = process_start_time_parse(text, &(uint64_t){0});
    assert(error == 0 || error == -ESRCH || error == -EBADMSG);
    assert(numbered_name_parse(text, "") >= -1);
}

static void check_fdinfo(const char *text)
{
    struct drm_usage usage;
    if (!fdinfo_parse(text, &usage))
        return;
    assert(IS_TERMINATED(usage.pci) && usage.engine_count <= ENGINES_MAX);
    for (size_t i = 0; i < usage.engine_count; i++)
        assert(usage.engines[i].capacity > 0 &&
               drm_usage_engine(&usage, usage.engines[i].name) == &usage.engines[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = input_as_text(data, size);
    check_pci(text);
    check_amd(text);
    check_nvidia(text);
    check_names(text);
    check_process(text);
    check_fdinfo(text);
    return 0;
}
