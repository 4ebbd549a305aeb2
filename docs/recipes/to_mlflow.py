"""Save a frozen model as an MLflow model, without pickle: python to_mlflow.py FREEZE_FOLDER NEW_FOLDER

To record it in a run instead, give the same keywords to `mlflow.pyfunc.log_model`.
"""

import sys
from importlib.metadata import version

import mlflow

import deliverycli


class FrozenModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        self.model = deliverycli.load(context.artifacts["frozen"])

    def predict(self, context, model_input, params=None):
        return self.model.predict(model_input)


mlflow.models.set_model(FrozenModel())  # MLflow keeps this file, and runs it to load the model

if __name__ == "__main__":
    mlflow.pyfunc.save_model(
        sys.argv[2],
        python_model=__file__,
        artifacts={"frozen": sys.argv[1]},
        pip_requirements=[f"deliverycli=={version('deliverycli')}"],
    )
