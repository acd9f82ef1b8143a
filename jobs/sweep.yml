# Twelve short trials of the MNIST sample's CNN. Optuna draws their settings, and stops the poor ones early.
name: mnist-sweep
data: sample:mnist
args:
  max_steps: 200
  steps_to_val: 25
sweep:
  over:
    args.lr: {log: [1e-4, 1e-1]}
    args.optimizer: [adam, momentum]
  maximize: val_accuracy
  trials: 12
  early_stopping: true
