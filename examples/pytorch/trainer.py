# gcrun -n 2 python trainer.py
import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

dist.init_process_group("groupcomm")  # The only change. It comes before TrainingArguments.

arguments = TrainingArguments(max_steps=20, learning_rate=0.01, save_strategy="no", use_cpu=True)
torch.manual_seed(0)
config = GPT2Config(vocab_size=64, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config)
rows = (torch.randint(64, (320, 1)) + torch.arange(16)) % 64
data = [{"input_ids": row, "labels": row} for row in rows]

Trainer(model=model, args=arguments, train_dataset=data).train()
dist.destroy_process_group()
