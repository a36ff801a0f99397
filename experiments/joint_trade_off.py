"""Rate, distortion and task loss on MNIST, as the two weights of the Lagrangian vary."""

from matplotlib.figure import Figure

from experiments import joint_tasks, plots
from experiments.study import Row, Study, select
from sidecode import JointQuantizer

_TASK_WEIGHTS = (0.0, 0.03, 0.3)
_RATE_WEIGHTS = (0.13, 0.11, 0.09, 0.075, 0.06, 0.04, 0.0)


def measure(study: Study) -> Row:
    task, rows = joint_tasks.mnist(study), []
    for task_weight in _TASK_WEIGHTS:
        for rate_weight in _RATE_WEIGHTS[:: study.count(1, 3)]:
            quantizer = JointQuantizer(rate_weight, task_weight, stand_in=0, random_state=0)
            quantizer.set_params(max_codewords=study.count(512, 32), tol=1e-4)
            quantizer.fit(task.train, predictor=task.predictor)
            weights = {"task_weight": task_weight, "rate_weight": rate_weight}
            rows.append(weights | task.measure(quantizer))
    return {"rows": rows}


def draw(results: Row, figure: Figure) -> None:
    ups = {"distortion": "Squared error (share of the variance)", "kl": "KL loss (nats)"}
    for axes, (key, up) in zip(figure.subplots(1, 2), ups.items(), strict=True):
        for weight in _TASK_WEIGHTS:
            curve = plots.columns(select(results["rows"], task_weight=weight))
            axes.plot(curve["bits"], curve[key], ".-", label=f"μ = {weight:g}")
        axes.set_yscale("log" if key == "kl" else "linear")
        plots.finish(axes, "MNIST, test rows", "Bits a row", up)
