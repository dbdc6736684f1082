/* Linked in only by `make STATIC=1`.
 *
 * A static glibc still loads the modules that /etc/nsswitch.conf names, and crashes in some, such
 * as systemd's. So a static program takes users and groups from /etc/passwd and /etc/group only. */
#include <features.h>

#ifdef __GLIBC__
#include <nss.h>

void static_libc_setup(void);

__attribute__((constructor)) void static_libc_setup(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
}
#endif
