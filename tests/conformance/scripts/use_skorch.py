"""A classifier with callbacks, in a pipeline, under a grid search, and pickled."""

import pickle

import numpy as np
import skorch
import torch
from harness import STEPS, report
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import callbacks
from torch import nn

x = np.random.randn(640, 20).astype("float32")
y = (x @ np.random.randn(20, 4)).argmax(1)


class Network(nn.Sequential):
    def __init__(self, width=64):
        layers = nn.Linear(20, width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, 4)
        super().__init__(*layers, nn.Softmax(-1))


class Reporting(callbacks.Callback):
    def on_batch_end(self, net, training, loss, **others):
        if training:
            report(loss)


def classifier(**options):
    return skorch.NeuralNetClassifier(Network, batch_size=32, verbose=0, **options)


extras = [Reporting(), callbacks.LRScheduler("ExponentialLR", gamma=0.99), callbacks.Checkpoint()]
options = {"optimizer": torch.optim.Adam, "lr": 3e-3, "iterator_train__shuffle": True}
net = classifier(max_epochs=STEPS // 16, callbacks=extras, **options).fit(x, y)
report(net.history[:, "valid_loss"], "validation")
report(pickle.loads(pickle.dumps(net)).predict_proba(x[:4]), "pickled")
net.load_params(checkpoint=extras[2])

pipeline = make_pipeline(StandardScaler(), classifier(max_epochs=1, lr=0.1))
grid = {"neuralnetclassifier__module__width": [8, 16]}
search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2).fit(x, y)
report(search.cv_results_["mean_test_score"], "search")
