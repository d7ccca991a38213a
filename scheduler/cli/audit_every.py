"""`berth audit --every`"""

import argparse
import asyncio
from collections.abc import Collection

from msgspec.structs import replace

from scheduler.cli.deciding import setup_of
from scheduler.cli.saving import Output
from scheduler.errors import UserError
from scheduler.kube.connection import connect
from scheduler.offline.output.audit_page import render_audit
from scheduler.offline.progress import no_progress
from scheduler.offline.questions.audit import Audit, audit
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.mirror import Mirror
from scheduler.offline.watching import Listeners, Watch
from scheduler.runtime.logs import configure_logging
from scheduler.timestamps import timestamp


def keep_watch(checks: Collection[str], file: Output | None, args: argparse.Namespace) -> int:
    if args.filename:
        raise UserError("--every watches the live cluster, and takes no -f")
    if args.strict:
        raise UserError("--every never ends, so --strict has no exit status to change")
    configure_logging(args.log_level, "json" if args.output == "json" else args.log_format)
    setup = setup_of(args)
    page_port = args.port and args.port % 65535 + 1 if args.page_port is None else args.page_port

    def audit_once(inventory: Inventory) -> tuple[Audit, bytes]:
        answer, subject = audit(
            checks, args.namespace, args.domain, inventory, setup.settings, no_progress()
        )
        dated = replace(answer, notes=[f"As of {timestamp(inventory.began)}", *answer.notes])
        page = render_audit(dated, subject.cluster).encode()
        if file:
            file.write([page])
        return answer, page

    async def watch() -> int:
        connection = await connect(args.kubeconfig, args.context)
        try:
            watch = Watch(Mirror(connection, setup), audit_once, args.every)
            return await watch.run(Listeners(args.bind_address, args.port, page_port))
        finally:
            await connection.close()

    return asyncio.run(watch())
