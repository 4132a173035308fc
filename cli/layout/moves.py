"""The moves of a lease, in words."""

from typing import assert_never

from msgspec import json

from actors.reducers.evidence.findings import counted
from actors.reducers.orders import custody as moves
from actors.reducers.orders.review.remarks import summary

decode_move = json.Decoder[moves.AnyMove](moves.AnyMove).decode


def tell_move(move: moves.AnyMove) -> str:
    match move:
        case moves.OrderClaimed():
            return f"claimed for run {move.run}"
        case moves.OrderTakenOver():
            cause = "its engine had stopped" if move.cause == "dead" else "its lease was over"
            return f"resumed: {cause}"
        case moves.OrderCancelling():
            return "being stopped: it is merged" if move.merged else f"being cancelled by {move.by}"
        case moves.OrderPlanned():
            return f"planned {', '.join(child.id for child in move.children)}"
        case moves.OrderSplit():
            return f"split into {', '.join(move.children)}"
        case moves.OrderDelivering():
            guarded = f"; a person must merge it, as it changes {', '.join(move.guarded)}"
            left = f", with {counted(move.open_findings)}" if move.open_findings else ""
            return f"committed its work{left}{guarded if move.guarded else ''}"
        case moves.OrderPushed():
            return f"pushed {move.head[:12]}"
        case moves.OrderInReview():
            return f"in review at {move.url}" if move.url else f"in review on {move.branch}"
        case moves.OrderRemarked():
            return f"sent back for {summary(move.remarks)}" if move.remarks else "needs no rework"
        case moves.OrderReactivated():
            doing = "reworked" if move.errand.kind == "rework" else "checked against its target"
            return f"being {doing} in run {move.run}"
        case moves.OrderReturned():
            if move.gave_way:
                return f"its rework waits. {move.gave_way}"
            if move.remarks:
                return f"sent back for {summary(move.remarks)}"
            return "passed its checks" if move.checked else f"back in review: {move.note}"
        case moves.OrderClosing():
            return "merged" if move.merged else "changed no file"
        case moves.OrderDeferred():
            return f"waiting: {move.reason}" if move.reason else "no longer waiting"
        case moves.OrderClosed():
            return "done"
        case moves.OrderParked():
            return f"parked: {move.reason}"
        case moves.OrderReleased():
            return f"released: {move.reason}"
        case _:
            assert_never(move)
