/* Opens one endpoint with the real PSM library, or with PSM2 when built with -DPSM2. */
#include <stdlib.h>
#include <string.h>
#ifdef PSM2
#include <psm2.h>
#define PSM(name) psm2_##name
#define VERSION(part) PSM2_VERNO_##part
#else
#include <psm.h>
#define PSM(name) psm_##name
#define VERSION(part) PSM_VERNO_##part
#endif

int main(void)
{
    int major = VERSION(MAJOR), minor = VERSION(MINOR);
    PSM(uuid_t) job = {0};
    PSM(ep_t) endpoint;
    PSM(epid_t) id;
    struct PSM(ep_open_opts) options;

    /* As an MPI library would, give each job a key of its own. */
    const char *names[] = {"PMIX_NAMESPACE", "SLURM_JOB_ID", "JOB_ID"};
    for (size_t name = 0; name < sizeof names / sizeof *names; name++) {
        const char *value = getenv(names[name]);
        unsigned seed = 0;
        while (value && *value)
            seed = seed * 31 + *value++;
        for (size_t i = 0; value && i < sizeof job; i++)
            job[i] ^= rand_r(&seed);
    }
    if (PSM(init)(&major, &minor))
        return 2;
    PSM(ep_open_opts_get_defaults)(&options);
    return PSM(ep_open)(job, &options, &endpoint, &id) != 0;
}
